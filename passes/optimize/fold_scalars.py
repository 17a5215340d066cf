"""Constant folding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, discard, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import BINARY_OPS, can_fault, literal_of
from nki_compiler.passes.optimize.base import ScalarPass
from nki_compiler.target.alu import ALU_OPERATORS, wrap

_RIGHT_IDENTITY = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
_LEFT_IDENTITY = {"add": 0, "multiply": 1}


@dataclass(frozen=True)
class FoldScalarsPass(ScalarPass):
    """Compute what is known at compile time, and pass values through virtual registers.

        nki.register_move %r, %four
        %a = nki.register_read %r
        %b = nki.mul %a, %four
        %c = nki.add %x, %zero

    leaves `nki.constant 16` for `%b` and `%x` for `%c`. Arithmetic that wraps or divides by zero stays, so that the
    sanitizer and the machine still meet it.
    """

    name = "fold-scalars"

    def run_on_block(self, block: Block) -> None:
        _fold_block(block, {})


def _fold_block(block: Block, held: dict[SSAValue, SSAValue]) -> None:
    """`held` is the scalar that each register is known to hold."""
    output: list[Any] = []
    for op in ops_of(block):
        kind, replacement = type(op), None
        if kind in BINARY_OPS:
            replacement = _folded(op, output)
        elif kind is nki.RegisterReadOp:
            replacement = held.get(op.register)
        elif kind is nki.RegisterMoveOp:
            held[op.register] = op.value
        elif kind in nki.LOOP_OPS:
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


def _folded(op: nki.BinaryOp, output: list[Any]) -> SSAValue | None:
    """A simpler value for the op's result. A new constant joins `output`."""
    lhs, rhs = operands_of(op)
    first, second = literal_of(lhs), literal_of(rhs)
    if first is not None and second is not None and not can_fault(op):
        result = ALU_OPERATORS[op.OPERATOR](first, second)
        if any(wrap(value, nki.width_of(op.result)) != value for value in (first, second, result)):
            return None
        output.append(nki.ConstantOp.new(result, op.result.type, op.site_attr))
        constant: SSAValue = output[-1].result
        return constant
    if second is not None and second == _RIGHT_IDENTITY.get(op.OPERATOR):
        return lhs
    if first is not None and first == _LEFT_IDENTITY.get(op.OPERATOR):
        return rhs
    return None
