"""Arithmetic on scalars, and virtual registers. Any mix of widths can be written down; the verifier judges it."""

from __future__ import annotations

from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerType, i1, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import NumberAttr, SiteAttr, TextAttr
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import new_op
from nki_compiler.dialects.nki.types import REGISTER, RegisterType
from nki_compiler.target.alu import CONDITIONS


def width_of(value: SSAValue) -> int:
    """32 or 64 for a scalar, 1 for a comparison, 0 for anything else."""
    return value.type.bitwidth if isinstance(value.type, IntegerType) else 0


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
        self.print_trailers(printer)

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
        return cls.parse_trailers(parser, start, properties, operands, result_type)


@irdl_op_definition
class ConstantOp(ScalarOp):
    """A literal, with the width of the scalar that it is used with. It may not fit."""

    name = "nki.constant"
    traits = traits_def(Pure())
    ARITY: ClassVar[int] = 0

    value_attr = prop_def(NumberAttr, prop_name="value")
    result = result_def(IntegerType)

    @classmethod
    def new(cls, value: int, result_type: Attribute, site: SiteAttr) -> Self:
        return new_op(cls, {"value": NumberAttr.of(value), "site": site}, (), result_type)

    @property
    def value(self) -> int:
        return self.value_attr.data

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
    """Its name in `target.alu`."""

    lhs = operand_def(IntegerType)
    rhs = operand_def(IntegerType)
    result = result_def(IntegerType)

    @classmethod
    def new(cls, lhs: SSAValue, rhs: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (lhs, rhs), i32 if lhs.type == i1 else lhs.type)


@irdl_op_definition
class AddOp(BinaryOp):
    name = "nki.add"
    traits = traits_def(Pure())
    OPERATOR: ClassVar[str] = "add"


@irdl_op_definition
class SubOp(BinaryOp):
    """A difference. Negation is a difference from 0."""

    name = "nki.sub"
    traits = traits_def(Pure())
    OPERATOR: ClassVar[str] = "subtract"


@irdl_op_definition
class MulOp(BinaryOp):
    name = "nki.mul"
    traits = traits_def(Pure())
    OPERATOR: ClassVar[str] = "multiply"


@irdl_op_definition
class FloorDivOp(BinaryOp):
    """Python's `//`. A zero divisor is a fault, so the op is not pure."""

    name = "nki.floordiv"
    OPERATOR: ClassVar[str] = "divide"


@irdl_op_definition
class ModOp(BinaryOp):
    """Python's `%`. A zero divisor is a fault, so the op is not pure."""

    name = "nki.mod"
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
    ARITY: ClassVar[int] = 0

    result = result_def(RegisterType)

    @classmethod
    def new(cls, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (), REGISTER)


@irdl_op_definition
class RegisterReadOp(ScalarOp):
    """What a register holds now. Instructions take scalars only, so one of these stands before each use."""

    name = "nki.register_read"
    ARITY: ClassVar[int] = 1

    register = operand_def(RegisterType)
    result = result_def(i32)

    @classmethod
    def new(cls, register: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (register,), i32)


@irdl_op_definition
class RegisterMoveOp(ScalarOp):
    """Put a scalar into a register."""

    name = "nki.register_move"
    ARITY: ClassVar[int] = 2
    RESULT: ClassVar[bool] = False

    register = operand_def(RegisterType)
    value = operand_def(IntegerType)

    @classmethod
    def new(cls, register: SSAValue, value: SSAValue, site: SiteAttr) -> Self:
        return new_op(cls, {"site": site}, (register, value))
