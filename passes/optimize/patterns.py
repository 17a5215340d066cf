"""The base classes of the passes on tensors. They take verified `nki` IR, and keep every bit of a kernel's results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any, ClassVar, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.traits import Elementwise
from nki_compiler.passes.analysis.affine import Footprint
from nki_compiler.passes.analysis.dataflow import Dataflow, Position
from nki_compiler.passes.analysis.numerics import engines_carrying_sums
from nki_compiler.passes.analysis.sbuf_pressure import SbufPressure
from nki_compiler.passes.analysis.scalars import uses_scalars
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.optimize.predicates import same_elements
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.target.devices import Device

Changes: TypeAlias = Counter[tuple[Site, str]]
"""How many ops of each source location a pass changed, by a description of the change."""


class AnalyzedModule:
    """A verified module with its dataflow analyses, which passes share until one of them changes the module."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.device = module, device_of(module)
        self.dataflow = cache(Dataflow)

    def apply(self, tensor_pass: TensorPass) -> Changes:
        if changes := tensor_pass.rewrite(self):
            self.dataflow.cache_clear()
        return changes


class TensorPass(KernelPass):
    """A pass that reports what it changed. It makes every change that it can; `-O2` decides whether to keep them."""

    def run(self, module: ModuleOp, device: Device) -> None:
        self.rewrite(AnalyzedModule(module))

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        raise NotImplementedError


class TensorPattern(RewritePattern):
    """A pattern on the instructions of one core, with a dataflow analysis that is kept up to date as it rewrites."""

    ROOTS: ClassVar[tuple[type[Operation], ...]]
    """The classes of the ops that the pattern can match."""
    BACKWARD: ClassVar[bool] = False
    """Whether the pattern visits the last op first."""

    def __init__(self, flow: Dataflow, device: Device) -> None:
        self.flow, self.device = flow, device
        self.changes: Changes = Counter()

    def record(self, op: LocatedOp, description: str) -> None:
        self.changes[op.site, description] += 1

    @cached_property
    def engines_carrying_sums(self) -> set[str]:
        """The engines whose accumulators a pattern must not disturb."""
        return engines_carrying_sums({op.form for op in nki.instructions_of(self.flow.core.block)}, self.device)

    @cached_property
    def pressure(self) -> SbufPressure:
        return SbufPressure(self.flow, self.device)

    def is_legal(self, op: nki.Instruction) -> bool:
        """Whether a new instruction breaks no rule of the device, and overwrites an input only element by element."""
        if findings_of(op.form, self.device):
            return False
        if len(set(op.buffers)) == len(op.buffers):
            return True
        operands, is_streamed = op.tensor_operands(), op.has_trait(Elementwise) or type(op) is nki.TensorScalarReduceOp
        outputs = [(role, operand) for role, operand in operands if op.signature().operands[role].written]
        return all(
            output.buffer is not other.buffer
            or not Footprint.of(output).may_overlap(Footprint.of(other))
            or (is_streamed and other_role != "reduce_res" != role and same_elements(output, other))
            for role, output in outputs
            for other_role, other in operands
            if other is not output
        )

    def replace_all(self, rewriter: PatternRewriter, pairs: Sequence[tuple[Operation, nki.Instruction]] | None) -> bool:
        """Replace each op by its new one, if all the new ones are legal. Returns whether it did."""
        if pairs is None:
            return False
        if not all(self.is_legal(new) for _, new in pairs):
            for _, new in pairs:
                new.drop_all_references()
            return False
        positions = self.flow.positions
        for old, new in pairs:
            for buffer in new.buffers:  # A write that moves up takes the allocation of its tile along.
                if isinstance(alloc := buffer.owner, nki.AllocOp) and positions[alloc] > positions[old]:
                    move(rewriter, alloc, InsertPoint.before(old))
            rewriter.replace(old, new)
        return True


class _EraseUnusedTile(TensorPattern):
    ROOTS = (nki.AllocOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.AllocOp, rewriter: PatternRewriter) -> None:
        if op.result.first_use is None and op.buffer.on_chip:
            rewriter.erase(op)


class PatternPass(TensorPass):
    """A pass that applies each of its patterns in turn to every core, and then erases the tiles that fell unused."""

    NEEDS_SCALARS: ClassVar[bool] = False
    """Whether it changes only device loops and run-time offsets, so that a core without scalars can be skipped."""

    def patterns(self) -> Iterable[type[TensorPattern]]:
        raise NotImplementedError

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        changes: Changes = Counter()
        for core in nki.cores_of(kernel.module):
            if self.NEEDS_SCALARS and not uses_scalars(core):
                continue
            flow = kernel.dataflow(core)
            for pattern in self.patterns():
                changes += apply_pattern(pattern(flow, kernel.device))
            if changes:
                apply_pattern(_EraseUnusedTile(flow, kernel.device))
        return changes


def apply_pattern(pattern: TensorPattern) -> Changes:
    """Offer a pattern each op of its `ROOTS` once, in program order, those that it inserts further on included.

    xDSL's `PatternRewriteWalker` visits new ops out of order, and all ops until nothing changes, which `-O2` has no
    time for. Instructions with ordering edges are left out, since the kernel's author has scheduled those.
    """
    flow, sign, numbers = pattern.flow, -1 if pattern.BACKWARD else 1, count()
    classes = _subclasses(pattern.ROOTS)
    pending: list[tuple[Position, int, Any]]
    pending = [(sign * position, next(numbers), op) for op, position in flow.positions.items() if type(op) in classes]
    heapify(pending)

    def on_insertion(op: Operation) -> None:
        flow.add(op)
        if type(op) in classes and sign * flow.positions[op] > current:
            heappush(pending, (sign * flow.positions[op], next(numbers), op))

    rewriter = PatternRewriter(InsertPoint.at_start(flow.core.block))
    rewriter.operation_insertion_handler.append(on_insertion)
    rewriter.operation_removal_handler.append(flow.remove)
    while pending:
        current, _, op = heappop(pending)
        if flow.positions.get(op) == sign * current and not (nki.is_instruction(op) and op.has_ordering_edges):
            rewriter.insertion_point = InsertPoint.before(op)
            pattern.match_and_rewrite(op, rewriter)
    return pattern.changes


@cache
def _subclasses(roots: tuple[type[Operation], ...]) -> frozenset[type[Operation]]:
    return frozenset(each for each in nki.NKI.operations if issubclass(each, roots))


def move(rewriter: PatternRewriter, op: Operation, to: InsertPoint) -> None:
    """Move an op, and tell the rewriter's listeners."""
    rewriter.handle_operation_removal(op)
    cast(Block, op.parent).detach_op(op)
    rewriter.insert(op, to)
