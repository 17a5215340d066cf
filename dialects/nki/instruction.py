"""The shape that all instructions of the `nki` dialect share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import NumbersAttr, SiteAttr, form_attribute
from nki_compiler.dialects.base import FormOp
from nki_compiler.dialects.building import new_op, operands_of
from nki_compiler.dialects.nki.types import BufferType, buffer_of
from nki_compiler.target.forms import Access, Form


class Instruction(FormOp):
    """An op that touches tensors.

    Its operands are one buffer for each access of its form, then the run-time scalars of those accesses, then the
    value that it stores, if it stores one. `offsets` holds the first byte of each access within its buffer.

        nki.tensor_scalar(dst = %b f32[p0 + 0 | 1:128, 1:512], data = %a f32[p0 + 0 | 1:128, 1:512])
            {op0 = multiply, operand0 = 2.0}
    """

    LOADS: ClassVar[bool] = False
    """It gives a scalar."""
    STORES: ClassVar[bool] = False
    """It takes a scalar to store."""

    arguments = var_operand_def()
    loaded = var_result_def(IntegerType)
    offsets_attr = prop_def(NumbersAttr, prop_name="offsets")

    @classmethod
    def new(
        cls,
        form: Form,
        operands: Sequence[SSAValue],
        offsets: tuple[int, ...],
        site: SiteAttr,
        result_type: Attribute | None = None,
    ) -> Self:
        properties = {"form": form_attribute(form), "offsets": NumbersAttr.of(offsets), "site": site}
        return new_op(cls, properties, operands, result_type)

    @property
    def offsets(self) -> tuple[int, ...]:
        offsets: tuple[int, ...] = self.properties["offsets"].data  # type: ignore[attr-defined]
        return offsets

    @property
    def buffers(self) -> tuple[SSAValue, ...]:
        return operands_of(self)[: len(self.form.roles)]

    @property
    def scalars(self) -> tuple[SSAValue, ...]:
        """Those of the accesses, then the stored one."""
        return operands_of(self)[len(self.form.roles) :]

    def verify_(self) -> None:
        super().verify_()
        form = self.form
        stores = self.STORES and form.options.get("literal") is None
        self.require(len(self.offsets) == len(form.roles), "expected one offset for each access")
        self.require(len(self.operands) == len(form.roles) + form.scalar_count + stores, "wrong number of operands")
        self.require(len(self.results) == self.LOADS, "wrong number of results")
        for buffer, (role, access) in zip(self.buffers, form.operands()):
            self.require(isinstance(buffer.type, BufferType), f"{role} is not a buffer")
            self.require(buffer_of(buffer).memory == access.memory, f"{role} is not in {access.memory}")
        self.require(all(isinstance(scalar.type, IntegerType) for scalar in self.scalars), "expected a scalar")

    def print(self, printer: Printer) -> None:
        form, scalars = self.form, list(self.scalars)
        printer.print_string("(")
        for index, (role, access) in enumerate(form.operands()):
            printer.print_string(f"{', ' if index else ''}{role} = ")
            printer.print_ssa_value(self.operands[index])
            printer.print_string(" ")
            syntax.print_access(printer, access, self.offsets[index], lambda n: _print_nth(printer, scalars, n))
            del scalars[: access.scalar_count]
        for stored in scalars:
            printer.print_string(", value = ")
            printer.print_ssa_value(stored)
        printer.print_string(")")
        syntax.print_options(printer, self.signature().unusual_options(form))
        for result in self.results:
            printer.print_string(" : ")
            printer.print_attribute(result.type)
        self.print_trailers(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands: list[tuple[str, Access]] = []
        buffers, offsets = [], []
        scalars: list[SSAValue] = []

        def parse_operand() -> None:
            role = parser.parse_identifier()
            parser.parse_punctuation("=")
            position, value = parser.pos, syntax.parse_operand(parser)
            if cls.STORES and role == "value":
                scalars.append(value)
                return
            if not isinstance(value.type, BufferType):
                parser.raise_error(f"{role} must be a buffer", position)
            access, offset, taken = syntax.parse_access(
                parser, buffer_of(value).memory, partial(syntax.parse_operand, parser)
            )
            operands.append((role, access))
            buffers.append(value)
            offsets.append(offset)
            scalars.extend(taken)

        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_operand)
        form = cls.parse_form(parser, start, operands)
        result_type = parser.parse_type() if cls.LOADS and parser.parse_punctuation(":") else None
        properties: dict[str, Attribute] = {"form": form_attribute(form), "offsets": NumbersAttr.of(tuple(offsets))}
        return cls.parse_trailers(parser, start, properties, [*buffers, *scalars], result_type)


def _print_nth(printer: Printer, values: Sequence[SSAValue], index: int) -> None:
    printer.print_ssa_value(values[index])


class ComputeInstruction(Instruction):
    """An instruction that a compute engine runs on tiles."""


class DmaInstruction(Instruction):
    """An instruction that an engine issues, and the DMA engines carry out."""


class SequencerInstruction(Instruction):
    """An instruction that needs no data path, so that any engine can run it."""
