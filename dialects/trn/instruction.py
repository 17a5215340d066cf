"""The base class of the instructions of the `trn` dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from xdsl.irdl import opt_prop_def, prop_def

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import Location, NumberAttr, PlainData, SiteAttr, form_attribute
from nki_compiler.dialects.base import FormOp, constructor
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
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

_NOWHERE = Placement()


@dataclass(frozen=True, slots=True)
class PlacedOperand:
    """One tensor parameter of a `trn` instruction."""

    tensor: int
    """The position of the tensor in the core's table."""
    access: Access
    address: int
    index: PlacedOperand | None = None
    """The index tile of a gather or a scatter."""


class Instruction(FormOp):
    """An instruction of one engine, on physical addresses and registers. It has no SSA operands.

    trn.tensor_copy(dst = t4 sbuf f32[p0 + 2048 | 1:128, 1:512], src = t3 psum f32[p0 + 0 | 1:128, 1:512])
        {engine = vector} order 17 wait S5 >= 1 update S6
    """

    OPTIONAL_ATTRIBUTES: ClassVar[Mapping[str, type[PlainData[Any]]]] = {
        **FormOp.OPTIONAL_ATTRIBUTES,
        "order": NumberAttr,
        "wait": WaitAttr,
        "update": UpdateAttr,
    }
    DEFINES: ClassVar[bool] = False
    """Whether the op writes the first of its registers."""
    INPUTS: ClassVar[tuple[int, ...]] = (0,)
    """How many registers it may read beside those of its accesses."""

    placement_attr = prop_def(PlacementAttr, prop_name="placement")
    order_attr = opt_prop_def(NumberAttr, prop_name="order")
    """Its place in the schedule of its core. Running all five streams by rising order is one legal way."""
    wait_attr = opt_prop_def(WaitAttr, prop_name="wait")
    update_attr = opt_prop_def(UpdateAttr, prop_name="update")

    @constructor
    def __init__(self, *, registers: Sequence[Register] = (), site: Location = None, **parameters: Any) -> None:
        """Each tensor parameter is a `PlacedOperand`, or a sequence of them if it is repeated. The rest are options.

        `registers` has the order of `Placement.registers`. Raises TypeError if the call is malformed.
        """
        operands: list[tuple[str, PlacedOperand]] = []
        for role in self.signature().operands:
            if isinstance(parameters.get(role), PlacedOperand | list | tuple):
                given = parameters.pop(role)
                for operand in (given,) if isinstance(given, PlacedOperand) else given:
                    operands.append((role, operand))
                    if operand.index is not None:
                        operands.append((role + INDEX_SUFFIX, operand.index))
        form = self.make_form([(role, operand.access) for role, operand in operands], **parameters)
        addresses = tuple(operand.address for _, operand in operands)
        placement = Placement(addresses, tuple(operand.tensor for _, operand in operands), tuple(registers))
        self.initialize(site, {"form": form_attribute(form), "placement": PlacementAttr.of(placement)})

    def tensor_operands(self) -> list[tuple[str, PlacedOperand]]:
        operands: list[tuple[str, PlacedOperand]] = []
        for (role, access), address, tensor in zip(self.form.operands(), *self.placement[:2]):
            operand = PlacedOperand(tensor, access, address)
            if role.endswith(INDEX_SUFFIX):
                role, owner = operands.pop()
                operand = replace(owner, index=operand)
            operands.append((role, operand))
        return operands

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
        self.print_options(printer)
        self.print_suffix(printer)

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
        return cls.parse_suffix(parser, start, {"form": form_attribute(form), "placement": placement})
