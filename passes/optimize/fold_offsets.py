"""Folds the constant part of a run-time offset into the static offset of its access."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Block, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.affine import Affine, Footprint, affine_of
from nki_compiler.passes.analysis.dataflow import Dataflow
from nki_compiler.passes.analysis.ranges import Ranges
from nki_compiler.passes.lower.rewriting import with_operands
from nki_compiler.passes.optimize.arithmetic import Arithmetic
from nki_compiler.passes.optimize.eliminate_dead_scalars import EliminateDeadScalarsPass
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes, PatternPass, TensorPattern
from nki_compiler.passes.verify.extents import is_in_bounds
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
class FoldOffsetsPass(PatternPass):
    """Turn `x[i + 2]` into `x[2:][i]`, and an access at an offset that is all constant into a static one.

        %j = nki.add %i, %two
        nki.dma_copy(.., src = %x f32[0 | ..] + scalar %j * 32)    ->    .. src = %x f32[64 | ..] + scalar %i * 32

    The copies of an unrolled loop then share one register. Neither part of an offset becomes negative.
    """

    name = "fold-offsets"
    NEEDS_SCALARS = True

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (FoldOffset,)

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        if changes := super().rewrite(kernel):
            EliminateDeadScalarsPass().run(kernel.module, kernel.device)
        return changes


class FoldOffset(TensorPattern):
    ROOTS = (nki.ComputeInstruction, nki.DmaInstruction)

    def __init__(self, flow: Dataflow, device: Device) -> None:
        super().__init__(flow, device)
        self.indices: dict[tuple[Block | None, Affine], SSAValue] = {}
        """The products that have been computed in each block."""

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.flow.core)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        if not op.form.scalar_count or op.form.options.get("oob_mode") == "skip":
            return
        operands = [operand for _, operand in op.tensor_operands()]
        folded = [self._folded(operand, op, rewriter) for operand in operands]
        if folded != operands and self.replace_all(rewriter, [(op, with_operands(op, folded))]):
            self.record(op, "folded a constant into the offset")

    def _folded(self, operand: nki.TensorOperand, op: nki.Instruction, rewriter: PatternRewriter) -> nki.TensorOperand:
        footprint, dynamic = Footprint.of(operand), operand.access.dynamic
        if dynamic is None or footprint.terms is None:
            return operand
        index = affine_of(operand.scalars[0])
        if not index.terms:
            static = nki.TensorOperand(operand.buffer, operand.access.replace(dynamic=None), footprint.offset)
            is_aligned = not static.offset % static.access.dtype.size and static.access.memory != "psum"
            return static if is_aligned and is_in_bounds(static.access, static.buffer, static.offset) else operand
        if dynamic.kind != "scalar" or index.constant <= 0 or len(index.terms) > 1:
            return operand
        ((unknown, factor),) = index.terms
        is_inside = 0 <= footprint.offset <= nki.buffer_of(operand.buffer).bytes - operand.access.span[1]
        if not is_inside or factor < 0 or self.ranges.interval(unknown).low < 0 or nki.width_of(unknown) != 32:
            return operand
        key = op.parent, index._replace(constant=0)
        if key not in self.indices:
            arithmetic = Arithmetic(rewriter, op.site_attr)
            self.indices[key] = arithmetic.value(arithmetic.affine(key[1]))
        return operand.replace(offset=footprint.offset, scalars=(self.indices[key],))
