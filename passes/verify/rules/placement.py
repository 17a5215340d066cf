"""The rules that need an op and not just its form, because they depend on its buffers or its offsets."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.rules.call import Finding, placeholder
from nki_compiler.target.devices import PSUM_BANK_BYTES, Device
from nki_compiler.target.forms import Form

OpRule: TypeAlias = Callable[[nki.Instruction], Sequence[Finding]]


def placement_rule(form: Form, device: Device) -> OpRule | None:
    """The rule, if there is one, that each op of a legal form must still satisfy."""
    addressing = {access.dynamic.kind for access in form.accesses if access.dynamic}
    if nki.DmaComputeOp.matches(form) and "vector" in addressing:
        return _destination_is_a_source
    if nki.NcMatmulMxOp.matches(form) and "indirect" in addressing:
        return _scales_share_indices
    is_matmul = nki.NcMatmulOp.matches(form) or nki.NcTransposeOp.matches(form)
    if is_matmul and engine_for(form, device) == "tensor":
        dst = form["dst"]
        if device.matmul_result_bytes == PSUM_BANK_BYTES and dst.is_static:
            return partial(_result_in_one_bank, device, form.roles.index("dst"), *dst.span)
    return None


def _elements_key(operand: nki.TensorOperand | None) -> tuple[object, ...] | None:
    """A key that is equal for two operands that address the same elements, whatever their shapes."""
    if operand is None:
        return None
    access = operand.access
    pattern = access.dtype, access.partition, access.partitions, access.free_dims, access.dynamic
    return operand.buffer, operand.offset, pattern, _elements_key(operand.index)


def _destination_is_a_source(op: nki.Instruction) -> list[Finding]:
    assert type(op) is nki.DmaComputeOp
    if _elements_key(op.dst) in map(_elements_key, op.srcs):
        return []
    dst = placeholder(op.form.roles.index("dst"))
    return [Finding("dma-indexed-sum", f"with a `vector_offset`, one of the two sources must be {dst} itself")]


def _scales_share_indices(op: nki.Instruction) -> list[Finding]:
    operands, findings = dict(op.tensor_operands()), []
    for roles in (("stationary", "stationary_scale"), ("moving", "moving_scale")):
        data_index, scale_index = (_elements_key(operands[role].index) for role in roles)
        if data_index != scale_index:
            data, scale = (placeholder(op.form.roles.index(role)) for role in roles)
            findings.append(Finding("index-tile", f"{data} and {scale} must be views by the same index tile"))
    return findings


def _result_in_one_bank(device: Device, position: int, start: int, end: int, op: nki.Instruction) -> list[Finding]:
    """`position` is that of `dst` among the operands, and `start:end` is the span of its access."""
    offset = op.offsets[position]
    if (offset + start) // PSUM_BANK_BYTES == (offset + end - 1) // PSUM_BANK_BYTES:
        return []
    message = (
        f"{placeholder(position)} is written from byte {offset + start} to {offset + end}, "
        f"across two banks of {PSUM_BANK_BYTES} bytes, but on {device} a result must lie in one"
    )
    return [Finding("matmul-bank", message)]
