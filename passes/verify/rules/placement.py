"""The few rules that need an op, because they ask which tensors its operands are or where they start."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.rules.call import Finding
from nki_compiler.target.devices import PSUM_BANK_BYTES, Device
from nki_compiler.target.forms import Form


def placement_rule(form: Form, device: Device) -> Callable[[Any], list[Finding]] | None:
    """The rule for the ops of a form that is legal in itself, if they have one."""
    kinds = {access.dynamic.kind for access in form.accesses if access.dynamic}
    if form.kind == "dma_compute" and "vector" in kinds:
        return _adds_to_itself
    if form.kind == "nc_matmul_mx" and "indirect" in kinds:
        return _scales_share_indices
    is_product = form.kind in ("nc_matmul", "nc_transpose") and engine_for(form, device) == "tensor"
    if is_product and device.matmul_result_bytes == PSUM_BANK_BYTES and form["dst"].is_static:
        return partial(_in_one_bank, device, *form["dst"].span)
    return None


def _view(op: Any, position: int) -> tuple[object, ...]:
    """An operand, with its index tile if it has one, in a shape that compares equal for the same elements."""
    positions = (position, position + 1) if op.form.accesses[position].has_index_tile else (position,)
    return tuple((operands_of(op)[n], op.offsets[n], _elements(op.form.accesses[n])) for n in positions)


def _elements(access: Any) -> tuple[object, ...]:
    return access.dtype, access.partition, access.partitions, access.free_dims, access.dynamic


def _adds_to_itself(op: Any) -> list[Finding]:
    sources = [position for position, role in enumerate(op.form.roles) if role == "srcs"]
    if _view(op, 0) in [_view(op, position) for position in sources]:
        return []
    return [Finding("dma-indexed-sum", "with a `vector_offset`, one of the two sources must be $0 itself")]


def _scales_share_indices(op: Any) -> list[Finding]:
    roles = op.form.roles
    pairs = [(roles.index(role), roles.index(f"{role}_scale")) for role in ("stationary", "moving")]
    return [
        Finding("index-tile", f"${data} and ${scale} must be views by the same index tile")
        for data, scale in pairs
        if _view(op, data)[1:] != _view(op, scale)[1:]
    ]


def _in_one_bank(device: Device, start: int, end: int, op: Any) -> list[Finding]:
    offset = op.properties["offsets"].data[0]
    if (offset + start) // PSUM_BANK_BYTES == (offset + end - 1) // PSUM_BANK_BYTES:
        return []
    message = (
        f"$0 is written from byte {offset + start} to {offset + end}, across two banks of {PSUM_BANK_BYTES} bytes, "
        f"but on {device} a result must lie in one"
    )
    return [Finding("matmul-bank", message)]
