"""Tensor operands as a pass sees them: a buffer with the access that an instruction makes to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.ir import SSAValue

from nki_compiler.dialects.nki.types import BufferType, buffer_of
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form


@dataclass(frozen=True, slots=True)
class TensorOperand:
    """One tensor parameter of an instruction, such as `copy.src`."""

    buffer: SSAValue
    access: Access
    offset: int = 0
    """The first byte of the access within the buffer; on chip, within each partition."""
    scalars: tuple[SSAValue, ...] = ()
    """The run-time scalars of the access: that of its offset, then those of its steps and counts."""
    index: TensorOperand | None = None
    """The index tile of a gather or a scatter."""

    @staticmethod
    def whole(buffer: SSAValue) -> TensorOperand:
        """The operand that covers all of a buffer."""
        if not isinstance(buffer.type, BufferType):
            raise TypeError(f"a tensor operand must be a buffer, not a value of type {buffer.type}")
        return TensorOperand(buffer, buffer_of(buffer).whole)

    def replace(self, **changes: Any) -> TensorOperand:
        return replace(self, **changes)


def unpack_operands(form: Form, values: Sequence[SSAValue], offsets: Sequence[int]) -> list[tuple[str, TensorOperand]]:
    """The (role, operand) pairs that an op's flat operands and offsets encode. An index tile joins its owner."""
    operands: list[tuple[str, TensorOperand]] = []
    position = len(form.roles)
    for role, access, buffer, offset in zip(form.roles, form.accesses, values, offsets):
        operand = TensorOperand(buffer, access, offset, tuple(values[position : position + access.scalar_count]))
        position += access.scalar_count
        if role.endswith(INDEX_SUFFIX):
            role, owner = operands.pop()
            operand = owner.replace(index=operand)
        operands.append((role, operand))
    return operands


def flatten_operand(role: str, operand: TensorOperand) -> Iterator[tuple[str, TensorOperand]]:
    """An operand and then its index tile, each under the role that it has in a form."""
    if len(operand.scalars) != operand.access.scalar_count:
        wanted, given = operand.access.scalar_count, len(operand.scalars)
        raise TypeError(f"the access of {role} takes {wanted} run-time scalars, but {given} are given")
    yield role, operand
    if operand.index is not None:
        yield role + INDEX_SUFFIX, operand.index
