"""What the two legalizing passes share: finding the instructions that do not fit, and making their pieces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i32
from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import discard, ops_of, set_ops
from nki_compiler.target.forms import Access, Form


class Operand(NamedTuple):
    """An access with all that an op holds for it."""

    role: str
    access: Access
    buffer: SSAValue
    offset: int
    scalars: tuple[SSAValue, ...] = ()


def operands_with_accesses(op: nki.Instruction) -> list[Operand]:
    scalars = iter(op.scalars)
    return [
        Operand(role, access, buffer, offset, tuple(next(scalars) for _ in range(access.scalar_count)))
        for (role, access), buffer, offset in zip(op.form.operands(), op.buffers, op.offsets)
    ]


def piece_of(
    whole: nki.Instruction, operands: Sequence[Operand], kind: type[nki.Instruction] | None = None, **options: Any
) -> nki.Instruction:
    """An instruction that does part of the work of `whole`, under its name and in its place in the schedule.

    It is of the same kind and has the same options, unless `kind` is given.
    """
    inherited = {} if kind else whole.form.options
    kind = kind or type(whole)
    form = kind.make_form([(operand.role, operand.access) for operand in operands], **{**inherited, **options})
    values = [operand.buffer for operand in operands] + [scalar for operand in operands for scalar in operand.scalars]
    offsets = tuple(operand.offset for operand in operands)
    op = kind.new(form, values, offsets, whole.site_attr, i32 if kind.LOADS else None)
    op.inherit_attributes(whole)
    return op


def replace_illegal(
    block: Block, is_illegal: Callable[[Form], bool], pieces: Callable[[nki.Instruction], Sequence[Operation] | None]
) -> None:
    """Replace each instruction whose form is illegal by its pieces. Where there are none, it stays."""
    is_illegal = cache(is_illegal)
    blocks = [block]
    for block in blocks:
        ops, replaced = ops_of(block), {}
        for op in ops:
            form = op.properties.get("form")
            if form is None:
                if op.regions:
                    blocks.append(op.block)
            elif is_illegal(form.data) and (made := pieces(op)):
                replaced[op] = made
        if replaced:
            set_ops(block, [piece for op in ops for piece in replaced.get(op, (op,))])
            for op in replaced:
                discard(op)
