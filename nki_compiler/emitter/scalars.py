"""Writes scalars and virtual registers.

In the IR every run-time integer is an SSA value. In a kernel it is a Python int, an `NkiScalar`, a register or a 1x1
tile, and each place in the API takes only some of those.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.emitter.syntax import PARENTHESIZE, Text, Use, refuse

TO_SCALAR = '''def to_scalar(register):
    """Return the contents of a register as a scalar, which supports arithmetic."""
    tile = nl.ndarray((1, 1), dtype=nl.int32, buffer=nl.sbuf)
    nisa.register_store(tile, register)
    return nisa.scalar_load(tile)'''

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "//", "mod": "%"}
_ATOM = 3


class Kind(Enum):
    INT = auto()
    SCALAR = auto()
    REGISTER = auto()


class Expression(NamedTuple):
    text: Text
    kind: Kind
    precedence: int = _ATOM


class Scalars:
    """The expression that stands for each run-time integer of a core."""

    def __init__(self) -> None:
        self.expressions: dict[SSAValue, Expression] = {}
        self.literals: dict[SSAValue, int] = {}
        self.calls_to_scalar = self.divides = False

    def bind(self, value: SSAValue, kind: Kind) -> None:
        """Note that a variable holds a value."""
        self.expressions[value] = Expression((Use(value),), kind)

    def bind_literal(self, value: SSAValue, literal: int) -> None:
        self.literals[value] = literal
        self.expressions[value] = Expression((literal,), Kind.INT)

    def __getitem__(self, value: SSAValue) -> Expression:
        return self.expressions[value]

    def as_register(self, value: SSAValue) -> Text:
        text, kind, _ = self[value]
        return text if kind is Kind.REGISTER else ("nisa.register_alloc(", *text, ")")

    def as_scalar(self, value: SSAValue, user: nki.Instruction | nki.BinaryOp) -> Expression:
        if self[value].kind is Kind.SCALAR:
            return self[value]
        if nki.width_of(value) == 64:
            refuse(user.site, "this use of an int64 constant")
        self.calls_to_scalar = True
        return Expression(("to_scalar(", *self.as_register(value), ")"), Kind.SCALAR)

    def arithmetic(self, op: nki.BinaryOp) -> Expression:
        """The expression of an op, of which at least one operand must be an `NkiScalar`."""
        left, right = (self[each] if each in self.literals else self.as_scalar(each, op) for each in op.operands)
        if left.kind is right.kind is Kind.INT:
            left = self.as_scalar(op.lhs, op)
        self.divides |= isinstance(op, nki.FloorDivOp | nki.ModOp)
        precedence = 1 if isinstance(op, nki.AddOp | nki.SubOp) else 2
        text = (*_operand(left, precedence), f" {_SYMBOLS[op.OPERATOR]} ", *_operand(right, precedence + 1))
        return Expression(text, Kind.SCALAR, precedence)


def _operand(expression: Expression, precedence: int) -> Text:
    """The text in parentheses where it needs them."""
    if expression.kind is Kind.INT:
        return (PARENTHESIZE, *expression.text)
    return expression.text if expression.precedence >= precedence else ("(", *expression.text, ")")


def _ops_after(op: Operation) -> Iterator[Operation]:
    while (following := op.next_op) is not None:
        yield (op := following)


def is_used_at_once(op: Operation) -> bool:
    """Whether an op's result has one use, which the op can move to: only scalar reads and arithmetic lie between."""
    user = op.results[0].get_user_of_unique_use()
    for following in _ops_after(op) if user is not None else ():
        if following is user:
            return True
        if not isinstance(following, nki.ConstantOp | nki.BinaryOp | nki.RegisterReadOp | nki.RegisterLoadOp):
            break
    return False


def is_unchanged_until_used(read: nki.RegisterReadOp) -> bool:
    """Whether the register still holds the value that was read at each use, so that the use can name the register."""
    users = {use.operation for use in read.result.uses}
    for following in _ops_after(read):
        users.discard(following)
        overwrites = isinstance(following, nki.RegisterMoveOp) and following.register is read.register
        if not users or overwrites or following.regions:
            break
    return not users
