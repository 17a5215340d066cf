"""Attributes of both dialects. Each wraps one plain Python value, so reading it is `attribute.data`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition

from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.dialects import syntax
from nki_compiler.target.forms import Access, Form

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

T = TypeVar("T")


class PlainData(Data[T]):
    """A `Data` attribute that is quick to make, with a body that ops can print without the angle brackets."""

    @classmethod
    def of(cls, data: T) -> Self:
        attribute = object.__new__(cls)
        object.__setattr__(attribute, "data", data)
        return attribute

    @classmethod
    def parse_body(cls, parser: AttrParser) -> T:
        raise NotImplementedError

    def print_body(self, printer: Printer) -> None:
        syntax.print_value(printer, self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.parse_body(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.print_body(printer)


@irdl_attr_definition
class NumberAttr(PlainData[int]):
    """An integer of any size."""

    name = "nki.number"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> int:
        return parser.parse_integer(allow_boolean=False)


@irdl_attr_definition
class NumbersAttr(PlainData[tuple[int, ...]]):
    """A list of integers."""

    name = "nki.numbers"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> tuple[int, ...]:
        return syntax.parse_ints(parser)


@irdl_attr_definition
class TextAttr(PlainData[str]):
    """A string."""

    name = "nki.text"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> str:
        return syntax.parse_text(parser)

    def print_body(self, printer: Printer) -> None:
        syntax.print_text(printer, self.data)


@irdl_attr_definition
class ContentsAttr(PlainData[bytes]):
    """The bytes of a constant tensor, printed in hexadecimal."""

    name = "nki.contents"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> bytes:
        position = parser.pos
        try:
            return bytes.fromhex(syntax.parse_text(parser))
        except ValueError:
            parser.raise_error("expected hexadecimal digits, two a byte", position)

    def print_body(self, printer: Printer) -> None:
        printer.print_string(f'"{self.data.hex()}"')


@irdl_attr_definition
class SiteAttr(PlainData[Site]):
    """The source location of an op. It is a property, so that every tool prints it, and it has an end position.

    As in MLIR, a location is no part of an op's identity: all site attributes compare equal, so that `cse` and
    `is_structurally_equivalent` see two ops from different lines as the same. Compare `op.site` to tell them apart.
    """

    name = "nki.site"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SiteAttr)

    def __hash__(self) -> int:
        return hash(SiteAttr)

    @classmethod
    def parse_body(cls, parser: AttrParser) -> Site:
        return syntax.parse_site(parser)

    def print_body(self, printer: Printer) -> None:
        syntax.print_site(printer, self.data)

    @cached_property
    def location(self) -> FileLineColLoc:
        return FileLineColLoc(StringAttr(self.data.file), IntAttr(self.data.line), IntAttr(self.data.column))


NO_SITE = SiteAttr.of(UNKNOWN_SITE)

Location: TypeAlias = Site | SiteAttr | None
"""What the constructor of an op takes as its `site`."""


def site_attribute(site: Location) -> SiteAttr:
    if site is None:
        return NO_SITE
    return site if isinstance(site, SiteAttr) else SiteAttr.of(site)


@irdl_attr_definition
class FormAttr(PlainData[Form]):
    """The form of an instruction. Its own text shows only in generic syntax, with `?` for run-time scalars."""

    name = "nki.form"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> Form:
        def parse_operand() -> tuple[str, Access, bool]:
            written = syntax.parse_one_of(parser, ("in", "out")) == "out"
            role, memory = parser.parse_identifier(), syntax.parse_memory(parser)
            return role, syntax.parse_access(parser, memory, lambda: parser.parse_punctuation("?"))[0], written

        kind = parser.parse_identifier()
        operands = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_operand)
        columns: list[Any] = [tuple(column) for column in zip(*operands)] or [(), (), ()]
        return Form.of(kind, columns[0], columns[1], columns[2], syntax.parse_options(parser))

    def print_body(self, printer: Printer) -> None:
        form = self.data

        def print_operand(index: int) -> None:
            access = form.accesses[index]
            printer.print_string(f"{'out' if form.written[index] else 'in'} {form.roles[index]} {access.memory} ")
            syntax.print_access(printer, access, 0, lambda _: printer.print_string("?"))

        printer.print_string(form.kind)
        with printer.in_parens():
            printer.print_list(range(len(form.roles)), print_operand)
        syntax.print_options(printer, form.options)


def form_attribute(form: Form) -> FormAttr:
    """The one attribute of a form."""
    attribute: FormAttr = form.memo.get(FormAttr) or form.memo.setdefault(FormAttr, FormAttr.of(form))
    return attribute
