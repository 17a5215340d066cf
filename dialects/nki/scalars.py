"""Arithmetic on scalars, and virtual registers. The ops allow any mix of widths; `verify-scalars` reports it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from xdsl.dialects.builtin import IntegerType, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import (
    Commutative,
    ConditionallySpeculatable,
    ConstantLike,
    EffectInstance,
    HasFolder,
    MemoryEffect,
    Pure,
)

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import Location, NumberAttr, SiteAttr, TextAttr
from nki_compiler.dialects.base import LocatedOp, constructor
from nki_compiler.dialects.building import new_op, operands_of
from nki_compiler.dialects.nki.effects import allocation_of, change_of, read_of, write_of
from nki_compiler.dialects.nki.types import REGISTER, RegisterType
from nki_compiler.target.alu import ALU_OPERATORS, CONDITIONS, wrap

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


def width_of(value: SSAValue) -> int:
    """32 or 64 for a scalar, 1 for a comparison, 0 for anything else."""
    return value.type.bitwidth if isinstance(value.type, IntegerType) else 0


def literal_of(value: SSAValue) -> int | None:
    """The value of an `nki.constant`, or None for the result of any other op."""
    owner = value.owner
    return owner.value if type(owner) is ConstantOp else None


def can_fault(op: Operation) -> bool:
    """Whether an op divides by something that may be zero."""
    return type(op) in (FloorDivOp, ModOp) and not literal_of(operands_of(op)[1])


class _Folder(HasFolder):
    @classmethod
    def fold(cls, op: Operation) -> Sequence[SSAValue | Attribute] | None:
        assert isinstance(op, ConstantOp | BinaryOp)
        return op.fold()


class _DivisionEffects(MemoryEffect, ConditionallySpeculatable):
    """A division is pure if its divisor is a constant other than zero. Otherwise its possible fault is an effect."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {change_of("fault")} if can_fault(op) else set()

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        return not can_fault(op)


class _RegisterEffects(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        if isinstance(op, RegisterAllocOp):
            return {allocation_of(op.result)}
        return {(write_of if isinstance(op, RegisterMoveOp) else read_of)(op.operands[0])}


class ScalarOp(LocatedOp):
    """An op on scalars and registers alone, printed as its operands and its result's type."""

    ARITY: ClassVar[int]
    RESULT: ClassVar[bool] = True

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        if self.RESULT:
            printer.print_string(" : ")
            printer.print_attribute(self.results[0].type)
        self.print_suffix(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_rest(parser, parser.pos, {})

    @classmethod
    def parse_rest(cls, parser: Parser, start: int, properties: dict[str, Attribute]) -> Self:
        operands = []
        for index in range(cls.ARITY):
            if index:
                parser.parse_punctuation(",")
            operands.append(syntax.parse_operand(parser))
        result_type = parser.parse_type() if cls.RESULT and parser.parse_punctuation(":") else None
        return cls.parse_suffix(parser, start, properties, operands, result_type)


@irdl_op_definition
class ConstantOp(ScalarOp):
    """An integer literal, with the width of the scalar that it is used with. One that does not fit is an error."""

    name = "nki.constant"
    traits = traits_def(Pure(), ConstantLike(), _Folder())
    ARITY: ClassVar[int] = 0

    value_attr = prop_def(NumberAttr, prop_name="value")
    result = result_def(IntegerType)

    @constructor
    def __init__(self, value: int, result_type: Attribute = i32, *, site: Location = None) -> None:
        self.initialize(site, {"value": NumberAttr.of(value)}, (), result_type)

    @classmethod
    def new(cls, value: int, result_type: Attribute, site: SiteAttr) -> Self:
        return new_op(cls, {"value": NumberAttr.of(value), "site": site}, (), result_type)

    @property
    def value(self) -> int:
        return self.value_attr.data

    def fold(self) -> tuple[Attribute]:
        return (self.value_attr,)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.value}")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_rest(parser, parser.pos, {"value": NumberAttr.of(NumberAttr.parse_body(parser))})


class BinaryOp(ScalarOp):
    """Arithmetic that wraps at the width of its operands."""

    ARITY: ClassVar[int] = 2
    OPERATOR: ClassVar[str]
    """The operator's name in `target.alu`."""
    IDENTITY: ClassVar[int | None] = None
    """The right operand that leaves the left one unchanged."""

    traits = traits_def(_Folder())
    lhs = operand_def(IntegerType)
    rhs = operand_def(IntegerType)
    result = result_def(IntegerType)

    @constructor
    def __init__(self, lhs: SSAValue | Operation, rhs: SSAValue | Operation, *, site: Location = None) -> None:
        lhs, rhs = SSAValue.get(lhs), SSAValue.get(rhs)
        self.initialize(site, None, (lhs, rhs), i32 if lhs.type == i1 else lhs.type)

    @classmethod
    def new(cls, lhs: SSAValue, rhs: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (lhs, rhs), i32 if lhs.type == i1 else lhs.type)

    @property
    def has_one_width(self) -> bool:
        """Whether the operands and the result have one type. An op that mixes widths is illegal, and never folds."""
        lhs, rhs = operands_of(self)
        return lhs.type == rhs.type == self.results[0].type

    def evaluate(self, first: int, second: int) -> int | None:
        """The wrapped result for two constants, or None if one of them does not fit or the op would fault."""
        width = width_of(self.results[0])
        if wrap(first, width) != first or wrap(second, width) != second:
            return None
        try:
            return wrap(ALU_OPERATORS[self.OPERATOR](first, second), width)
        except ZeroDivisionError:
            return None

    def fold(self) -> tuple[SSAValue | Attribute] | None:
        """The constant that two constants give, or the other operand of an identity."""
        lhs, rhs = operands_of(self)
        first, second = literal_of(lhs), literal_of(rhs)
        if (first is None and second is None) or not self.has_one_width:
            return None
        if first is not None and second is not None:
            value = self.evaluate(first, second)
            return None if value is None else (NumberAttr.of(value),)
        if first is None:
            return (lhs,) if second == self.IDENTITY else None
        return (rhs,) if first == self.IDENTITY and self.has_trait(Commutative) else None


@irdl_op_definition
class AddOp(BinaryOp):
    """A sum."""

    name = "nki.add"
    traits = traits_def(Pure(), Commutative())
    IDENTITY: ClassVar[int | None] = 0
    OPERATOR: ClassVar[str] = "add"


@irdl_op_definition
class SubOp(BinaryOp):
    """A difference. Negation is a difference from 0."""

    name = "nki.sub"
    traits = traits_def(Pure())
    IDENTITY: ClassVar[int | None] = 0
    OPERATOR: ClassVar[str] = "subtract"


@irdl_op_definition
class MulOp(BinaryOp):
    """A product."""

    name = "nki.mul"
    traits = traits_def(Pure(), Commutative())
    IDENTITY: ClassVar[int | None] = 1
    OPERATOR: ClassVar[str] = "multiply"


@irdl_op_definition
class FloorDivOp(BinaryOp):
    """Python's `//`. A zero divisor is a fault."""

    name = "nki.floordiv"
    traits = traits_def(_DivisionEffects())
    IDENTITY: ClassVar[int | None] = 1
    OPERATOR: ClassVar[str] = "divide"


@irdl_op_definition
class ModOp(BinaryOp):
    """Python's `%`. A zero divisor is a fault."""

    name = "nki.mod"
    traits = traits_def(_DivisionEffects())
    OPERATOR: ClassVar[str] = "mod"


@irdl_op_definition
class CompareOp(ScalarOp):
    """A comparison. It can be traced, but nothing may use its result."""

    name = "nki.compare"
    traits = traits_def(Pure())
    ARITY: ClassVar[int] = 2

    predicate = prop_def(TextAttr)
    lhs = operand_def(IntegerType)
    rhs = operand_def(IntegerType)
    result = result_def(i1)

    @constructor
    def __init__(
        self, predicate: str, lhs: SSAValue | Operation, rhs: SSAValue | Operation, *, site: Location = None
    ) -> None:
        self.initialize(site, {"predicate": TextAttr.of(predicate)}, (SSAValue.get(lhs), SSAValue.get(rhs)), i1)

    @classmethod
    def new(cls, predicate: str, lhs: SSAValue, rhs: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"predicate": TextAttr.of(predicate), "site": site}, (lhs, rhs), i1)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicate.data}")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_rest(parser, parser.pos, {"predicate": TextAttr.of(syntax.parse_one_of(parser, CONDITIONS))})


@irdl_op_definition
class RegisterAllocOp(ScalarOp):
    """A new virtual register, with arbitrary contents."""

    name = "nki.register_alloc"
    traits = traits_def(_RegisterEffects())
    ARITY: ClassVar[int] = 0

    result = result_def(RegisterType)

    @constructor
    def __init__(self, *, site: Location = None) -> None:
        self.initialize(site, result_type=REGISTER)

    @classmethod
    def new(cls, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (), REGISTER)


@irdl_op_definition
class RegisterReadOp(ScalarOp):
    """Read a virtual register. Instructions take scalars only, so a read precedes each use of a register."""

    name = "nki.register_read"
    traits = traits_def(_RegisterEffects())
    ARITY: ClassVar[int] = 1

    register = operand_def(RegisterType)
    result = result_def(i32)

    @constructor
    def __init__(self, register: SSAValue | Operation, *, site: Location = None) -> None:
        self.initialize(site, None, (SSAValue.get(register),), i32)

    @classmethod
    def new(cls, register: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (register,), i32)


@irdl_op_definition
class RegisterMoveOp(ScalarOp):
    """Write a scalar to a virtual register."""

    name = "nki.register_move"
    traits = traits_def(_RegisterEffects())
    ARITY: ClassVar[int] = 2
    RESULT: ClassVar[bool] = False

    register = operand_def(RegisterType)
    value = operand_def(IntegerType)

    @constructor
    def __init__(self, register: SSAValue | Operation, value: SSAValue | Operation, *, site: Location = None) -> None:
        self.initialize(site, None, (SSAValue.get(register), SSAValue.get(value)))

    @classmethod
    def new(cls, register: SSAValue, value: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (register, value))
