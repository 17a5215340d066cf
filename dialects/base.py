"""Bases of the ops of both dialects."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import BaseAttr, IRDLOperation, opt_prop_def, prop_def, region_def
from xdsl.utils.exceptions import VerifyException

from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import (
    NO_SITE,
    FormAttr,
    Location,
    NumberAttr,
    NumbersAttr,
    PlainData,
    SiteAttr,
    TextAttr,
    form_attribute,
    site_attribute,
)
from nki_compiler.dialects.building import new_op
from nki_compiler.dialects.schema import Signature
from nki_compiler.dialects.traits import DEFINITIONS
from nki_compiler.target.forms import Access, Form

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

_KINDS: defaultdict[type, set[str]] = defaultdict(set)
"""For each op class, its own kind and those of its subclasses."""

Constructor = TypeVar("Constructor", bound=Callable[..., None])


def constructor(init: Constructor) -> Constructor:
    """Marks an op's `__init__`. The op still accepts xDSL's generic call, `Op(operands=..., properties=...)`."""

    @wraps(init)
    def dispatch(self: IRDLOperation, *args: Any, **keywords: Any) -> None:
        (IRDLOperation.__init__ if "properties" in keywords else init)(self, *args, **keywords)

    return cast(Constructor, dispatch)


class LocatedOp(IRDLOperation):
    """An op with a source location, its `site`."""

    OPTIONAL_ATTRIBUTES: ClassVar[Mapping[str, type[PlainData[Any]]]] = {}
    """Optional properties, each printed at the op's end as its name and its value."""

    # IRDL would convert a bare attribute class to its constraint once for each subclass, which slows the import.
    site_attr = prop_def(BaseAttr(SiteAttr), prop_name="site", default_value=NO_SITE)

    def initialize(
        self,
        site: Location,
        properties: Mapping[str, Attribute] | None = None,
        operands: Sequence[SSAValue] = (),
        result_type: Attribute | None = None,
        regions: Sequence[Region] = (),
    ) -> None:
        """The part that all constructors share."""
        attribute = site_attribute(site)
        Operation.__init__(
            self,
            operands=operands,
            result_types=() if result_type is None else (result_type,),
            properties={**(properties or {}), "site": attribute},
            regions=regions,
        )
        self.location = attribute.location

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

    def print_suffix(self, printer: Printer) -> None:
        """Print the end of the op: its optional attributes, its site if that is known, and any attribute dictionary."""
        properties = self.properties
        for name in (*self.OPTIONAL_ATTRIBUTES, "site"):
            if name in properties and isinstance(value := properties[name], PlainData) and value.data != UNKNOWN_SITE:
                printer.print_string(" at " if name == "site" else f" {name} ")
                value.print_body(printer)
        if self.attributes:
            printer.print_op_attributes(self.attributes, print_keyword=True)

    @classmethod
    def parse_suffix(
        cls,
        parser: Parser,
        start: int,
        properties: Mapping[str, Attribute] | None = None,
        operands: Sequence[SSAValue] = (),
        result_type: Attribute | None = None,
    ) -> Self:
        """Parse the end of an op and create the op. Without `at`, its site is position `start` of the IR text."""
        properties = dict(properties or {})
        for name, attribute in cls.OPTIONAL_ATTRIBUTES.items():
            if parser.parse_optional_keyword(name):
                properties[name] = attribute.of(attribute.parse_body(parser))
        site = syntax.parse_site(parser) if parser.parse_optional_keyword("at") else _site_in_text(parser, start)
        op = new_op(cls, {**properties, "site": SiteAttr.of(site)}, operands, result_type)
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes = dict(attributes.data)
        return op


def _site_in_text(parser: Parser, start: int) -> Site:
    source = parser.lexer.input
    if "nkic_line_starts" not in vars(parser):
        vars(parser)["nkic_line_starts"] = [0, *(match.end() for match in re.finditer("\n", source.content))]
    starts, last = vars(parser)["nkic_line_starts"], start - 1
    while source.content[last].isspace():
        last -= 1
    number = bisect_right(starts, last)
    line = source.content[starts[number - 1] : last + 1]
    return Site(source.name, number, len(line) - len(line.lstrip()) + 1)


class BodyOp(LocatedOp):
    """An op that holds one block."""

    body = region_def("single_block")

    @property
    def block(self) -> Block:
        return self.regions[0].block

    def print_suffix_and_body(self, printer: Printer) -> None:
        self.print_suffix(printer)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse_suffix_and_body(
        cls,
        parser: Parser,
        start: int,
        properties: Mapping[str, Attribute] | None = None,
        operands: Sequence[SSAValue] = (),
        arguments: Sequence[Parser.Argument] = (),
    ) -> Self:
        op = cls.parse_suffix(parser, start, properties, operands)
        region = parser.parse_region(arguments or None)
        if not region.blocks:
            region.add_block(Block())
        op.add_region(region)
        return op


class FormOp(LocatedOp):
    """An instruction of either dialect. Its class has a `Signature` trait, and its form is checked against that."""

    OPTIONAL_ATTRIBUTES: ClassVar[Mapping[str, type[PlainData[Any]]]] = {
        "name": TextAttr,
        "region": TextAttr,
        "label": NumberAttr,
        "after": NumbersAttr,
        "follows": NumbersAttr,
    }

    form_attr = prop_def(BaseAttr(FormAttr), prop_name="form")
    user_name = opt_prop_def(BaseAttr(TextAttr), prop_name="name")
    """The `name=` of the call."""
    profiler_region = opt_prop_def(BaseAttr(TextAttr), prop_name="region")
    """The open profiler regions, outermost first, joined by `|`."""
    label = opt_prop_def(BaseAttr(NumberAttr))
    """The number by which `after` and `follows` refer to this instruction. The parts of a split one share it."""
    after = opt_prop_def(BaseAttr(NumbersAttr))
    """Labels of instructions that must complete before this one starts."""
    follows = opt_prop_def(BaseAttr(NumbersAttr))
    """Labels of instructions that the scheduler must keep before this one."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Register an instruction, and define an accessor for each parameter of its signature."""
        super().__init_subclass__(**keywords)
        if "name" in vars(cls):
            DEFINITIONS.setdefault(cls.kind(), cls)
            for base in cls.__mro__:
                _KINDS[base].add(cls.kind())
        for trait in vars(cls).get("traits", ()):
            if isinstance(trait, Signature):
                for name in {*trait.operands, *trait.all_options}:
                    assert not hasattr(cls, name), f"{cls.name}: a parameter cannot be called {name}"
                    setattr(cls, name, property(partial(FormOp.parameter, name=name)))

    @classmethod
    def matches(cls, form: Form) -> bool:
        """Whether a form, of either dialect, is that of this instruction or of a subclass."""
        return form.kind in _KINDS[cls]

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

    def print_options(self, printer: Printer) -> None:
        """Print the options that are not at their defaults."""
        form, key = self.form, (type(self), "options")
        if key not in form.memo:
            options = self.signature().unusual_options(form)
            form.memo[key] = syntax.printed(partial(syntax.print_options, options=options))
        if text := form.memo[key]:
            printer.print_string(text)

    def tensor_operands(self) -> Sequence[tuple[str, Any]]:
        """Each tensor operand with its role, in the order of the signature."""
        raise NotImplementedError

    def parameter(self, name: str) -> Any:
        """The tensor operand or the option of this name."""
        declared = self.signature().operands.get(name)
        if declared is None:
            return self.form.options.get(name)
        tensors = tuple(operand for role, operand in self.tensor_operands() if role == name)
        if declared.repeated:
            return tensors
        return tensors[0] if tensors else self.form.options.get(name)

    @property
    def has_ordering_edges(self) -> bool:
        """Whether a `depends_on` edge or a `no_reorder` region starts or ends at this instruction."""
        return not self.properties.keys().isdisjoint(("label", "after", "follows"))

    def inherit_attributes(self, other: FormOp) -> Self:
        """Give this op the name, profiler regions and ordering edges of an op that it replaces. Returns this op."""
        properties = other.properties
        self.properties.update((name, properties[name]) for name in FormOp.OPTIONAL_ATTRIBUTES if name in properties)
        return self

    def verify_(self) -> None:
        form = self.form
        self.require(form.kind == self.kind(), f"the form is that of {form.kind}")
        if Signature not in form.memo:
            form.memo[Signature] = self.signature().check(form)
        self.require(form.memo[Signature] is None, form.memo[Signature])
