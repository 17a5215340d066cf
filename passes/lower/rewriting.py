"""Rewriting helpers for the passes that change some of a core's instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.ir import Block, Operation
from xdsl.rewriter import Rewriter

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import FormAttr, form_attribute
from nki_compiler.target.forms import INDEX_SUFFIX, Form


def rewrite_forms(block: Block, rewrite: Callable[[Form], Form]) -> None:
    """Replace the form of each instruction in a block and its loops. `rewrite` is called once for each form."""
    rewritten: dict[Form, FormAttr] = {}
    for op in nki.instructions_of(block):
        form = op.form
        op.properties["form"] = rewritten.get(form) or rewritten.setdefault(form, form_attribute(rewrite(form)))


def replace_illegal(
    block: Block, is_illegal: Callable[[Form], bool], legalize: Callable[[nki.Instruction], Sequence[Operation] | None]
) -> None:
    """Replace each instruction whose form is illegal by the ops that `legalize` returns. None leaves it in place."""
    is_illegal = cache(is_illegal)
    for op in nki.instructions_of(block):
        if is_illegal(op.form) and (replacement := legalize(op)):
            Rewriter.replace_op(op, replacement, new_results=())


def with_operands(op: nki.Instruction, operands: Sequence[nki.TensorOperand]) -> nki.Instruction:
    """A detached copy of an instruction with other tensor operands, given in the order of `op.tensor_operands()`."""
    roles = [role for role in op.form.roles if not role.endswith(INDEX_SUFFIX)]
    by_role: dict[str, list[nki.TensorOperand]] = {}
    for role, operand in zip(roles, operands, strict=True):
        by_role.setdefault(role, []).append(operand)
    return op.with_changes(**by_role)
