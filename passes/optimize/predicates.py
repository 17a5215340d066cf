"""Tests on the shapes of accesses and copies, which the passes on tensors share."""

from __future__ import annotations

from xdsl.ir import Operation

from nki_compiler.dialects import nki
from nki_compiler.target.forms import Access


def is_dense(access: Access) -> bool:
    """Whether a static access to SBUF is one block of elements that starts at partition 0, as a whole tile is."""
    is_block = access.dims[0][0] == 1 and [step for step, _ in access.free_dims] in ([], [1])
    return access.memory == "sbuf" and access.is_static and access.partition == 0 and is_block


def has_repeats(access: Access) -> bool:
    """Whether an access may touch an element more than once."""
    extent = 0
    for step, count in sorted((abs(step), count) for step, count in access.dims[access.on_chip :] if count > 1):
        if step <= extent:
            return True
        extent += step * (count - 1)
    return False


def same_elements(first: nki.TensorOperand, second: nki.TensorOperand) -> bool:
    """Whether two static operands on chip walk the same elements in the same order, whatever their shapes."""
    one, other = first.access, second.access
    return (
        (first.buffer, first.offset) == (second.buffer, second.offset)
        and one.is_static
        and other.is_static
        and (one.dtype, one.partition, one.dims[:1], one.free_dims)
        == (other.dtype, other.partition, other.dims[:1], other.free_dims)
    )


def is_plain_copy(op: Operation) -> bool:
    """Whether an op is a DMA that copies all of `src` to `dst`, with no index tile and no run-time shape."""
    if type(op) is not nki.DmaCopyOp or op.dst_rmw_op or op.oob_mode == "skip" or op.has_ordering_edges:
        return False
    return not any(access.has_index_tile or access.slots for access in op.form.accesses)
