"""Bases of the ops of both dialects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, region_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from nki_compiler.diagnostics import Site
from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import (
    FormAttr,
    NumberAttr,
    NumbersAttr,
    PlainData,
    SiteAttr,
    TextAttr,
    form_attribute,
)
from nki_compiler.dialects.building import new_op
from nki_compiler.dialects.schema import Signature
from nki_compiler.target.forms import Access, Form


class LocatedOp(IRDLOperation):
    """An op with the place where the user wrote it."""

    TRAILERS: ClassVar[Mapping[str, type[PlainData[Any]]]] = {}
    """Optional properties, each printed at the op's end as its name and its value."""

    site_attr = prop_def(SiteAttr, prop_name="site")

    @property
    def site(self) -> Site:
        site: Site = self.get("site")
        return site

    def get(self, name: str, default: Any = None) -> Any:
        """The plain value of a property."""
        attribute: Any = self.properties.get(name)
        return default if attribute is None else attribute.data

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            raise VerifyException(message)

    def print_trailers(self, printer: Printer) -> None:
        for name in (*self.TRAILERS, "site"):
            attribute = self.properties.get(name)
            if isinstance(attribute, PlainData):
                printer.print_string(" at " if name == "site" else f" {name} ")
                attribute.print_body(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)

    @classmethod
    def parse_trailers(
        cls,
        parser: Parser,
        start: int,
        properties: Mapping[str, Attribute] | None = None,
        operands: Sequence[SSAValue] = (),
        result_type: Attribute | None = None,
    ) -> Self:
        """Parse the end of an op and make it. Without `at`, its site is its own line, at `start` in the IR text."""
        properties = dict(properties or {})
        for name, attribute in cls.TRAILERS.items():
            if parser.parse_optional_keyword(name):
                properties[name] = attribute.of(attribute.parse_body(parser))
        site = syntax.parse_site(parser) if parser.parse_optional_keyword("at") else _site_in_text(parser, start)
        op = new_op(cls, {**properties, "site": SiteAttr.of(site)}, operands, result_type)
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes = dict(attributes.data)
        return op


def _site_in_text(parser: Parser, start: int) -> Site:
    source = parser.lexer.input
    lines = source.content[:start].rstrip().split("\n")
    return Site(source.name, len(lines), len(lines[-1]) - len(lines[-1].lstrip()) + 1)


class BodyOp(LocatedOp):
    """An op that holds one block."""

    body = region_def("single_block")

    @property
    def block(self) -> Block:
        return self.regions[0].block

    def print_trailers_and_body(self, printer: Printer) -> None:
        self.print_trailers(printer)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse_trailers_and_body(
        cls,
        parser: Parser,
        start: int,
        properties: Mapping[str, Attribute] | None = None,
        operands: Sequence[SSAValue] = (),
        arguments: Sequence[Parser.Argument] = (),
    ) -> Self:
        op = cls.parse_trailers(parser, start, properties, operands)
        region = parser.parse_region(arguments or None)
        if not region.blocks:
            region.add_block(Block())
        op.add_region(region)
        return op


class FormOp(LocatedOp):
    """An instruction of either dialect. Its class has a `Signature` trait, and its form is checked against that."""

    TRAILERS: ClassVar[Mapping[str, type[PlainData[Any]]]] = {
        "name": TextAttr,
        "region": TextAttr,
        "label": NumberAttr,
        "after": NumbersAttr,
        "follows": NumbersAttr,
    }

    form_attr = prop_def(FormAttr, prop_name="form")
    user_name = opt_prop_def(TextAttr, prop_name="name")
    """The `name=` of the call."""
    profiler_region = opt_prop_def(TextAttr, prop_name="region")
    """The open profiler regions, outermost first, joined by `|`."""
    label = opt_prop_def(NumberAttr)
    """What `after` and `follows` of other instructions call this one. The pieces of a split one share it."""
    after = opt_prop_def(NumbersAttr)
    """Labels of instructions that must complete before this one starts."""
    follows = opt_prop_def(NumbersAttr)
    """Labels of instructions that the scheduler must keep before this one."""

    @classmethod
    @cache
    def signature(cls) -> Signature:
        signature = cls.get_trait(Signature)
        assert signature is not None, f"{cls.name} declares no Signature"
        return signature

    @classmethod
    def kind(cls) -> str:
        """The op's name without its dialect, which is the `kind` of its forms."""
        return cls.name.partition(".")[2]

    @classmethod
    def make_form(cls, operands: Sequence[tuple[str, Access]] = (), /, **options: Any) -> Form:
        """A form of this instruction from (role, access) pairs. Raises TypeError if it is malformed."""
        return cls.signature().form(cls.kind(), operands, options)

    @classmethod
    def parse_form(cls, parser: Parser, start: int, operands: Sequence[tuple[str, Access]]) -> Form:
        """Parse the options that follow these operands."""
        options = syntax.parse_options(parser)
        try:
            return cls.make_form(operands, **options)
        except TypeError as error:
            parser.raise_error(str(error), start)

    @property
    def form(self) -> Form:
        form: Form = self.properties["form"].data  # type: ignore[attr-defined]
        return form

    @form.setter
    def form(self, form: Form) -> None:
        self.properties["form"] = form_attribute(form)

    def verify_(self) -> None:
        form = self.form
        self.require(form.kind == self.kind(), f"the form is that of {form.kind}")
        if Signature not in form.memo:
            form.memo[Signature] = self.signature().check(form)
        self.require(form.memo[Signature] is None, form.memo[Signature])
