"""Cores, buffers and loops."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import IntegerType, ModuleOp, i32
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import ContentsAttr, NumberAttr, NumbersAttr, PlainData, SiteAttr, TextAttr
from nki_compiler.dialects.base import BodyOp, LocatedOp
from nki_compiler.dialects.building import ListedBlock, new_op
from nki_compiler.dialects.nki.types import Buffer, BufferType, buffer_of, parse_buffer


@irdl_op_definition
class CoreOp(BodyOp):
    """The program of one core, which ends with `nki.return`. Its site is the kernel's `def`."""

    name = "nki.core"
    traits = traits_def(NoTerminator(), IsolatedFromAbove())

    @classmethod
    def new(cls, site: SiteAttr) -> Self:
        op = new_op(cls, {"site": site})
        op.add_region(Region(ListedBlock()))
        return op

    def print(self, printer: Printer) -> None:
        self.print_trailers_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_trailers_and_body(parser, parser.pos)


def cores_of(module: ModuleOp) -> list[CoreOp]:
    return [op for op in module.ops if isinstance(op, CoreOp)]


class BufferOp(LocatedOp):
    """An op that brings a buffer into being."""

    TRAILERS: ClassVar[Mapping[str, type[PlainData[Any]]]] = {
        "name": TextAttr,
        "pinned": NumbersAttr,
        "address": NumberAttr,
        "contents": ContentsAttr,
    }

    result = result_def(BufferType)
    user_name = opt_prop_def(TextAttr, prop_name="name")
    pinned = opt_prop_def(NumbersAttr)
    """The `address=` of the call, as (partition, byte). Pinned buffers of one memory share their storage."""
    address = opt_prop_def(NumberAttr)
    """Its first byte, in a partition or in HBM, once it is placed."""
    contents = opt_prop_def(ContentsAttr)
    """The data of a constant in HBM."""

    @property
    def buffer(self) -> Buffer:
        return buffer_of(self.results[0])

    @property
    def display_name(self) -> str:
        """What to call it before the user: its `name=`, else its variable, else a word for its memory."""
        return self.get("name") or self.site.assigned_name() or ("tile" if self.buffer.on_chip else "tensor")

    def verify_(self) -> None:
        if len(self.get("pinned", (0, 0))) != 2:
            raise VerifyException("pinned must be [partition, byte]")
        if "contents" in self.properties and (self.buffer.on_chip or len(self.get("contents")) != self.buffer.bytes):
            raise VerifyException("contents must fill a buffer in HBM exactly")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.buffer}")
        self.print_trailers(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        return cls.parse_trailers(parser, start, result_type=BufferType.of(parse_buffer(parser)))


@irdl_op_definition
class ArgumentOp(BufferOp):
    """A tensor that the caller passes, in shared HBM. Every core lists the same ones, in the caller's order."""

    name = "nki.argument"


@irdl_op_definition
class AllocOp(BufferOp):
    """A new tensor with arbitrary contents. Those in shared HBM are matched between cores, by name, else by order."""

    name = "nki.alloc"


@irdl_op_definition
class ForOp(BodyOp):
    """A device loop over `range(lower, upper, step)`. The block's argument is the i32 loop variable."""

    name = "nki.for"
    traits = traits_def(NoTerminator())

    lower = operand_def(IntegerType)
    upper = operand_def(IntegerType)
    step_attr = prop_def(NumberAttr, prop_name="step")

    @classmethod
    def new(cls, lower: SSAValue, upper: SSAValue, step: int, site: SiteAttr) -> Self:
        op = new_op(cls, {"step": NumberAttr.of(step), "site": site}, (lower, upper))
        op.add_region(Region(Block(arg_types=[i32])))
        return op

    @property
    def step(self) -> int:
        return self.step_attr.data

    @property
    def variable(self) -> SSAValue:
        return self.block.args[0]

    def verify_(self) -> None:
        if self.block.arg_types != (i32,):
            raise VerifyException("the body must have one argument, of type i32")

    def print(self, printer: Printer) -> None:
        for text, value in ((" ", self.variable), (" = ", self.lower), (" to ", self.upper)):
            printer.print_string(text)
            printer.print_ssa_value(value)
        printer.print_string(f" step {self.step}")
        self.print_trailers_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, variable = parser.pos, parser.parse_argument(expect_type=False).resolve(i32)
        parser.parse_punctuation("=")
        lower = syntax.parse_operand(parser)
        parser.parse_keyword("to")
        upper = syntax.parse_operand(parser)
        parser.parse_keyword("step")
        step = NumberAttr.of(parser.parse_integer(allow_boolean=False))
        return cls.parse_trailers_and_body(parser, start, {"step": step}, (lower, upper), [variable])


@irdl_op_definition
class WhileOp(BodyOp):
    """A device loop that tests a register before each trip, and goes on while it is not zero."""

    name = "nki.while"
    traits = traits_def(NoTerminator())

    condition = operand_def()

    @classmethod
    def new(cls, condition: SSAValue, site: SiteAttr) -> Self:
        op = new_op(cls, {"site": site}, (condition,))
        op.add_region(Region(Block()))
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.condition)
        self.print_trailers_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        return cls.parse_trailers_and_body(parser, start, operands=(syntax.parse_operand(parser),))


BUFFER_OPS = frozenset({AllocOp, ArgumentOp})
LOOP_OPS = frozenset({ForOp, WhileOp})
"""For `type(op) in ...`: ops are abstract base classes, against which `isinstance` is slow."""
