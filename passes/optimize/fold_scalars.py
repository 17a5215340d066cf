"""Constant folding."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.dialects.building import all_ops_of, discard, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import BINARY_OPS
from nki_compiler.passes.optimize.base import ScalarPass
from nki_compiler.target.alu import ALU_OPERATORS


class FoldScalarsPass(ScalarPass):
    """Compute what is known at compile time, and pass values through virtual registers.

        nki.register_move %r, %four
        %a = nki.register_read %r
        %b = nki.mul %a, %four
        %c = nki.add %x, %zero

    leaves `nki.constant 16` for `%b` and `%x` for `%c`. The folders are those of `canonicalize`, but arithmetic that
    wraps is left unfolded here, so that the sanitizer still reports it.
    """

    name = "fold-scalars"

    def run_on_block(self, block: Block) -> None:
        _fold_block(block, {})


def _fold_block(block: Block, held: dict[SSAValue, SSAValue]) -> None:
    """`held` maps each register to the scalar that it is known to hold."""
    output: list[Operation] = []
    for op in ops_of(block):
        replacement = None
        if type(op) in BINARY_OPS:
            replacement = _folded(cast(nki.BinaryOp, op), output)
        elif type(op) is nki.RegisterReadOp:
            replacement = held.get(op.register)
        elif type(op) is nki.RegisterMoveOp:
            held[op.register] = op.value
        elif nki.is_loop(op):
            moved = [move.register for move in all_ops_of(op.block) if type(move) is nki.RegisterMoveOp]
            _forget(held, moved)
            _fold_block(op.block, held)
            _forget(held, moved)
        if replacement is None or replacement.type != op.results[0].type:
            output.append(op)
        else:
            op.results[0].replace_all_uses_with(replacement)
            discard(op)
    set_ops(block, output)


def _forget(held: dict[SSAValue, SSAValue], registers: list[SSAValue]) -> None:
    for register in registers:
        held.pop(register, None)


def _folded(op: nki.BinaryOp, output: list[Operation]) -> SSAValue | None:
    """A simpler value for the op's result. A new constant is appended to `output`."""
    (folded,) = op.fold() or (None,)
    if not isinstance(folded, NumberAttr):
        return folded if isinstance(folded, SSAValue) else None
    first, second = (nki.literal_of(operand) or 0 for operand in operands_of(op))
    if folded.data != ALU_OPERATORS[op.OPERATOR](first, second):
        return None
    output.append(constant := nki.ConstantOp(folded.data, op.result.type, site=op.site_attr))
    return constant.result
