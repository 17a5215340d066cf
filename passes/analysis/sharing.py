"""Alias analysis across the two cores of a module: which of their buffers are the same tensor in shared HBM."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of, ops_of_type


def shared_identity(buffer: SSAValue) -> object | None:
    """A key that is equal for buffers of the two cores that may be one tensor. None for a buffer of one core alone."""
    op = buffer.owner
    assert isinstance(op, nki.BufferOp)
    if op.buffer.memory != "shared_hbm":
        return None
    if "pinned" in op.properties:
        return "pinned"
    if type(op) is nki.ArgumentOp:
        return _arguments(op.parent_op()).index(op)
    return op.get("name"), op.buffer


def is_written_by_any_core(buffer: SSAValue) -> bool:
    """Whether a tensor in shared HBM may change while the kernel runs. Only an argument or a constant may not."""
    op = buffer.owner
    assert isinstance(op, nki.BufferOp)
    if type(op) is not nki.ArgumentOp:
        return "contents" not in op.properties or _is_written(buffer)
    core = op.parent_op()
    assert core is not None and core.parent is not None
    position = _arguments(core).index(op)
    return any(_is_written(_arguments(each)[position].result) for each in core.parent.ops)


def _arguments(core: Operation | None) -> list[nki.ArgumentOp]:
    assert isinstance(core, nki.CoreOp)
    return ops_of_type(ops_of(core.block), (nki.ArgumentOp,))


def _is_written(buffer: SSAValue) -> bool:
    return any(not nki.is_instruction(use.operation) or use.operation.form.written[use.index] for use in buffer.uses)
