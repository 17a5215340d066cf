"""Loop-invariant code motion for tiles."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import OverwritesDestination
from nki_compiler.passes.analysis.affine import is_defined_in, trips_of
from nki_compiler.passes.analysis.dataflow import Use
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern, move
from nki_compiler.passes.optimize.rename_tiles import give_own_tile


@dataclass(frozen=True)
class HoistLoadsPass(PatternPass):
    """Move a load, or a computation, that gives the same tile on every trip in front of its device loop.

        nki.for %i = .. {                                 %w = nki.alloc sbuf ..
          %w = nki.alloc sbuf ..                    ->    nki.dma_copy(dst = %w .., src = %weights ..)
          nki.dma_copy(dst = %w .., src = %weights ..)    nki.for %i = .. {

    If the loop may have no trips, only fills and static loads of read-only tensors move, since they cannot fault.
    """

    name = "hoist-loads"
    NEEDS_SCALARS = True

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (HoistInvariant,)


class HoistInvariant(TensorPattern):
    ROOTS = (nki.ComputeInstruction, nki.DmaCopyOp, nki.DmaTransposeOp)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        hoisted = False
        while (loop := op.parent_op()) is not None and nki.is_loop(loop) and self._is_invariant(op, loop):
            write = self.flow.use(op, "dst")
            tile, size = write.buffer.owner, nki.buffer_of(write.buffer).bytes
            if not self.pressure.reserve(size, self.flow.positions[loop], self.flow.end_of(loop)):
                break
            if tile.parent is not op.parent or self.flow.uses_of_buffer(write.buffer, writes_only=True) != [write]:
                if (renamed := give_own_tile(self, write, rewriter)) is None:
                    break
                tile, op = renamed, cast(nki.Instruction, renamed.next_op)
            for each in (cast(Operation, tile), *_arithmetic_within(op, loop), op):
                move(rewriter, each, InsertPoint.before(loop))
            hoisted = True
        if hoisted:
            self.record(op, f"moved this {op.kind()} out of its loop")

    def _is_invariant(self, op: nki.Instruction, loop: nki.ForOp | nki.WhileOp) -> bool:
        form = op.form
        if sum(form.written) != 1 or form.roles[0] != "dst" or not OverwritesDestination.holds_for(form):
            return False
        if form["dst"].memory != "sbuf" or not form["dst"].is_static or op.signature().state(form):
            return False
        inputs = [use for use in self.flow.uses_of(op) if not use.writes]
        is_harmless = form.is_static and all(self._is_constant(use.buffer) for use in inputs)
        if not (is_harmless or trips_of(loop)) or not all(_is_invariant_scalar(scalar, loop) for scalar in op.scalars):
            return False
        return all(self._is_unchanged(use, loop) for use in inputs)

    def _is_constant(self, buffer: SSAValue) -> bool:
        return nki.buffer_of(buffer).memory == "shared_hbm" and not self.flow.is_volatile(buffer)

    def _is_unchanged(self, read: Use, loop: nki.ForOp | nki.WhileOp) -> bool:
        """Whether no trip of a loop writes what a read at an invariant address reads."""
        writes = self.flow.uses_between(
            read.buffer, self.flow.positions[loop], self.flow.end_of(loop), writes_only=True
        )
        if writes is None or is_defined_in(read.buffer, loop):
            return False
        return not any(read.footprint.may_overlap(write.footprint) for write in writes)


def _is_invariant_scalar(value: SSAValue, loop: nki.ForOp | nki.WhileOp, depth: int = 4) -> bool:
    """Whether a scalar is defined before a loop, or by a little pure arithmetic on such scalars."""
    op = value.owner
    if not is_defined_in(value, loop):
        return True
    if not (depth and isinstance(op, nki.ConstantOp | nki.BinaryOp)) or nki.can_fault(op):
        return False
    return all(_is_invariant_scalar(each, loop, depth - 1) for each in op.operands)


def _arithmetic_within(op: Operation, loop: nki.ForOp | nki.WhileOp) -> dict[Operation, None]:
    """The ops inside a loop that compute the scalar operands of an op, each after those that it uses."""
    found: dict[Operation, None] = {}
    for value in op.operands:
        if isinstance(owner := value.owner, nki.ScalarOp) and is_defined_in(value, loop):
            found |= _arithmetic_within(owner, loop) | {owner: None}
    return found
