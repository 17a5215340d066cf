"""Rewriting helpers for the passes that change some of a core's instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import Rewriter

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import form_attribute
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.target.forms import INDEX_SUFFIX, Form


def rewrite_forms(block: Block, rewrite: Callable[[Form], Form]) -> None:
    """Replace the form of each instruction in a block and its loops. `rewrite` is called once for each form."""
    rewritten = cache(lambda form: form_attribute(rewrite(form)))
    for op in nki.instructions_where(block, lambda form: rewritten(form).data is not form):
        op.properties["form"] = rewritten(op.form)


def replace_illegal(
    block: Block,
    is_illegal: Callable[[Form], bool],
    legalize: Callable[[nki.Instruction], Sequence[Operation] | None],
    max_instructions: int | None = None,
) -> None:
    """Replace each instruction whose form is illegal by the ops that `legalize` returns. None leaves it in place.

    If the cores together grow past `max_instructions` ops, this reports an error and stops.
    """
    total = 0
    for op in nki.instructions_where(block, is_illegal):
        if replacement := legalize(op):
            Rewriter.replace_op(op, replacement, new_results=())
            total = total + len(replacement) - 1 if total else _op_count(block)
            if max_instructions is not None and total > max_instructions:
                message = f"the kernel is lowered to more than {max_instructions:,} operations"
                note = f"this {op.form.kind} alone becomes {len(replacement):,}, since one instruction cannot encode it"
                report(diagnose("too-many-instructions", op.site, message, notes=[note]))
                return


def _op_count(block: Block) -> int:
    """The number of ops in all cores of the block's module."""
    module = block.get_toplevel_object()
    blocks = [core.block for core in nki.cores_of(module)] if isinstance(module, ModuleOp) else [block]
    return sum(len(all_ops_of(each)) for each in blocks)


def with_operands(op: nki.Instruction, operands: Sequence[nki.TensorOperand]) -> nki.Instruction:
    """A detached copy of an instruction with other tensor operands, given in the order of `op.tensor_operands()`."""
    roles = [role for role in op.form.roles if not role.endswith(INDEX_SUFFIX)]
    by_role: dict[str, list[nki.TensorOperand]] = {}
    for role, operand in zip(roles, operands, strict=True):
        by_role.setdefault(role, []).append(operand)
    return op.with_changes(**by_role)
