"""Registers, semaphores, addresses and the table of tensors."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from xdsl.irdl import irdl_attr_definition

from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import ContentsAttr, PlainData
from nki_compiler.dialects.nki.types import Buffer, parse_buffer

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

TENSOR_ROLES = ("argument", "allocated", "pinned", "constant", "spill")


class Register(NamedTuple):
    """A register of the op's own engine: `r4`, or the pair `r4_r5`. Before allocation they read `v4` and `v4_v5`."""

    number: int
    wide: bool = False
    virtual: bool = False

    def __str__(self) -> str:
        letter = "v" if self.virtual else "r"
        return f"{letter}{self.number}_{letter}{self.number + 1}" if self.wide else f"{letter}{self.number}"


def parse_register(parser: AttrParser) -> Register:
    position, word = parser.pos, parser.parse_identifier()
    match = re.fullmatch(r"([rv])([0-9]+)(_.+)?", word)
    register = match and Register(int(match[2]), bool(match[3]), match[1] == "v")
    if not register or str(register) != word:
        parser.raise_error("expected a register, such as r4 or r4_r5", position, position + len(word))
    return register


class Placement(NamedTuple):
    """The physical addresses, tensors and registers of an instruction."""

    addresses: tuple[int, ...] = ()
    """For each access, its first byte: within a partition of SBUF or PSUM, or in HBM."""
    tensors: tuple[int, ...] = ()
    """For each access, the position of its tensor in the core's table. Only checks and reports use it."""
    registers: tuple[Register, ...] = ()
    """The register that the op writes, if any; then those of its accesses; then its other inputs.

    The register of a run-time offset holds bytes, which are added to the address: a pair for a DMA or for HBM.
    """


@irdl_attr_definition
class PlacementAttr(PlainData[Placement]):
    """The addresses, tensors and registers of an instruction, as three lists."""

    name = "trn.placement"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> Placement:
        addresses, tensors = syntax.parse_ints(parser), syntax.parse_ints(parser)
        registers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_register(parser))
        return Placement(addresses, tensors, tuple(registers))

    def print_body(self, printer: Printer) -> None:
        addresses, tensors, registers = self.data
        printer.print_string(f"{list(addresses)} {list(tensors)} [{', '.join(map(str, registers))}]")


@irdl_attr_definition
class WaitAttr(PlainData[tuple[int, int]]):
    """(semaphore, value): the op starts only once the semaphore has reached the value.

    An op prints it as `S6 >= 7`. The generic form has `<S6, 7>`, because MLIR would take a `>` for the closing bracket.
    """

    name = "trn.wait"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> tuple[int, int]:
        semaphore = syntax.parse_numbered(parser, "S")
        if not parser.parse_optional_punctuation(","):
            parser.parse_punctuation(">")
            parser.parse_punctuation("=")
        return semaphore, syntax.parse_count(parser)

    def print_body(self, printer: Printer) -> None:
        printer.print_string("S{} >= {}".format(*self.data))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string("<S{}, {}>".format(*self.data))


@irdl_attr_definition
class UpdateAttr(PlainData[int]):
    """The semaphore that the op increments as it completes: by 1, or for a DMA by 1 for each DMA engine. `S6`"""

    name = "trn.update"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> int:
        return syntax.parse_numbered(parser, "S")

    def print_body(self, printer: Printer) -> None:
        printer.print_string(f"S{self.data}")


class Tensor(NamedTuple):
    """A placed buffer. Two cores that list one address of shared HBM mean one tensor."""

    buffer: Buffer
    address: int
    site: Site
    name: str = ""
    role: str = "allocated"
    """One of `TENSOR_ROLES`. Arguments stand in the caller's order."""
    partition: int = 0
    contents: bytes | None = None
    loop: int | None = None
    """The number of the innermost device loop whose body allocates it. It is a new tensor on each trip."""

    @property
    def display_name(self) -> str:
        return self.name or self.site.assigned_name() or ("tile" if self.buffer.on_chip else "tensor")


@irdl_attr_definition
class TensorsAttr(PlainData[tuple[Tensor, ...]]):
    """The tensors of a core, one a line: `t3 = allocated "tile" sbuf f32[128, 512] p0 + 4096 at "kernel.py":7:12`"""

    name = "trn.tensors"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> tuple[Tensor, ...]:
        tensors: list[Tensor] = []
        parser.parse_punctuation("{")
        while not parser.parse_optional_punctuation("}"):
            parser.parse_keyword(f"t{len(tensors)}")
            parser.parse_punctuation("=")
            role, name = syntax.parse_one_of(parser, TENSOR_ROLES), syntax.parse_text(parser)
            buffer, partition = parse_buffer(parser), 0
            if buffer.on_chip:
                partition = syntax.parse_numbered(parser, "p")
                parser.parse_punctuation("+")
            address = syntax.parse_count(parser)
            contents = ContentsAttr.parse_body(parser) if parser.parse_optional_keyword("contents") else None
            loop = syntax.parse_count(parser) if parser.parse_optional_keyword("in_loop") else None
            site = syntax.parse_site(parser) if parser.parse_optional_keyword("at") else UNKNOWN_SITE
            tensors.append(Tensor(buffer, address, site, name, role, partition, contents, loop))
        return tuple(tensors)

    def print_body(self, printer: Printer) -> None:
        printer.print_string("{")
        with printer.indented():
            for index, tensor in enumerate(self.data):
                printer.print_string(f"\nt{index} = {tensor.role} ")
                syntax.print_text(printer, tensor.name)
                partition = f"p{tensor.partition} + " if tensor.buffer.on_chip else ""
                contents = "" if tensor.contents is None else f' contents "{tensor.contents.hex()}"'
                loop = "" if tensor.loop is None else f" in_loop {tensor.loop}"
                printer.print_string(f" {tensor.buffer} {partition}{tensor.address}{contents}{loop}")
                if tensor.site != UNKNOWN_SITE:
                    printer.print_string(" at ")
                    syntax.print_site(printer, tensor.site)
        printer.print_string("\n}")
