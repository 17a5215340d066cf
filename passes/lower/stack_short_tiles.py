"""Stack two wide tiles of few rows at the same addresses, one in each half of the partitions."""

from __future__ import annotations

from xdsl.rewriter import InsertPoint, Rewriter

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.liveness import Lifetime, Liveness
from nki_compiler.passes.analysis.operand_pressure import HALF_PARTITIONS, may_overflow_sbuf, operand_pressure_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.rewriting import with_operands
from nki_compiler.target.devices import Device


class StackShortTilesPass(NkiPass):
    """Merge two tiles of at most 64 rows, where one instruction needs both and they do not fit side by side.

    %a = nki.alloc sbuf f32[64, 32768]                     %a = nki.alloc sbuf f32[128, 32768]
    %b = nki.alloc sbuf f32[64, 32768]                 ->
    nki.tensor_copy(dst = %b [p0 ...], src = %a [p0 ...])  nki.tensor_copy(dst = %a [p64 ...], src = %a [p0 ...])
    """

    name = "stack-short-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        capacity = device.sbuf_usable_bytes
        if may_overflow_sbuf(core, capacity):
            for upper, lower in operand_pressure_of(Liveness(core.block), capacity).stacked.items():
                _stack(upper, lower)


def _stack(upper: Lifetime, lower: Lifetime) -> None:
    """Grow the lower tile so that it holds the upper one in its upper partitions, and erase the upper tile."""
    dtype, moved = lower.buffer.dtype, upper.alloc.result
    shape = (HALF_PARTITIONS + upper.buffer.partitions, max(upper.size, lower.size) // dtype.size)
    merged = Rewriter.replace_value_with_new_type(lower.alloc.result, nki.buffer_type("sbuf", dtype, shape))

    def relocated(operand: nki.TensorOperand) -> nki.TensorOperand:
        if operand.buffer is not moved:
            return operand
        access = operand.access.replace(partition=operand.access.partition + HALF_PARTITIONS)
        return operand.replace(buffer=merged, access=access)

    for op in dict.fromkeys(use.operation for use in moved.uses):
        assert nki.is_instruction(op)
        Rewriter.replace_op(op, with_operands(op, [relocated(operand) for _, operand in op.tensor_operands()]))
    if upper.alloc.is_before_in_block(lower.alloc):
        place = InsertPoint.before(upper.alloc)
        Rewriter.insert_op(place.block.detach_op(lower.alloc), place)
    Rewriter.erase_op(upper.alloc)
