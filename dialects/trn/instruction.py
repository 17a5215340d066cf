"""The shape that all instructions of the `trn` dialect share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

from xdsl.irdl import opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import NumberAttr, PlainData, SiteAttr, form_attribute
from nki_compiler.dialects.base import FormOp
from nki_compiler.dialects.building import new_op
from nki_compiler.dialects.trn.attributes import (
    Placement,
    PlacementAttr,
    Register,
    UpdateAttr,
    WaitAttr,
    parse_register,
)
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import Access, Form

_NOWHERE = Placement()


class Instruction(FormOp):
    """An instruction of one engine, on physical addresses and registers. It has no SSA operands.

    trn.tensor_copy(dst = t4 sbuf f32[p0 + 2048 | 1:128, 1:512], src = t3 psum f32[p0 + 0 | 1:128, 1:512])
        {engine = vector} order 17 wait S5 >= 1 update S6
    """

    TRAILERS: ClassVar[Mapping[str, type[PlainData[Any]]]] = {
        **FormOp.TRAILERS,
        "order": NumberAttr,
        "wait": WaitAttr,
        "update": UpdateAttr,
    }
    DEFINES: ClassVar[bool] = False
    """It writes the first of its registers."""
    INPUTS: ClassVar[tuple[int, ...]] = (0,)
    """How many registers it may read beside those of its accesses."""

    placement_attr = prop_def(PlacementAttr, prop_name="placement")
    order_attr = opt_prop_def(NumberAttr, prop_name="order")
    """Its place in the schedule of its core. Running all five streams by rising order is one legal way."""
    wait_attr = opt_prop_def(WaitAttr, prop_name="wait")
    update_attr = opt_prop_def(UpdateAttr, prop_name="update")

    @classmethod
    def new(cls, form: Form, site: SiteAttr, placement: Placement = _NOWHERE) -> Self:
        return new_op(cls, {"form": form_attribute(form), "placement": PlacementAttr.of(placement), "site": site})

    @property
    def placement(self) -> Placement:
        placement: Placement = self.properties["placement"].data  # type: ignore[attr-defined]
        return placement

    @placement.setter
    def placement(self, placement: Placement) -> None:
        self.properties["placement"] = PlacementAttr.of(placement)

    def verify_(self) -> None:
        super().verify_()
        form, (addresses, tensors, registers) = self.form, self.placement
        self.require(form.engine in ENGINES, f"the engine must be one of {', '.join(ENGINES)}")
        self.require(len(addresses) == len(tensors) == len(form.roles), "expected one address for each access")
        self.require(len(registers) - self.DEFINES - form.scalar_count in self.INPUTS, "wrong number of registers")

    def print(self, printer: Printer) -> None:
        form, (addresses, tensors, registers) = self.form, self.placement
        names = [str(register) for register in registers]
        printer.print_string(f" {names.pop(0)} =" if self.DEFINES else "")
        printer.print_string(" (" if self.DEFINES else "(")
        for index, (role, access) in enumerate(form.operands()):
            printer.print_string(f"{', ' if index else ''}{role} = t{tensors[index]} {access.memory} ")
            syntax.print_access(printer, access, addresses[index], lambda n: printer.print_string(names[n]))
            del names[: access.scalar_count]
        printer.print_string(", ".join(["", *names] if form.roles and names else names) + ")")
        syntax.print_options(printer, self.signature().unusual_options(form))
        self.print_trailers(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands: list[tuple[str, Access]] = []
        addresses, tensors = [], []
        registers: list[Register] = []
        if cls.DEFINES:
            registers.append(parse_register(parser))
            parser.parse_punctuation("=")

        def parse_operand() -> None:
            position, role = parser.pos, parser.parse_identifier()
            if not parser.parse_optional_punctuation("="):
                parser._resume_from(position)
                registers.append(parse_register(parser))
                return
            tensors.append(syntax.parse_numbered(parser, "t"))
            memory = syntax.parse_memory(parser)
            access, address, taken = syntax.parse_access(parser, memory, partial(parse_register, parser))
            operands.append((role, access))
            addresses.append(address)
            registers.extend(taken)

        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_operand)
        form = cls.parse_form(parser, start, operands)
        placement = PlacementAttr.of(Placement(tuple(addresses), tuple(tensors), tuple(registers)))
        return cls.parse_trailers(parser, start, {"form": form_attribute(form), "placement": placement})
