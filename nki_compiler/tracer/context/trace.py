"""A trace as plain data. It is quick to record and to compare, and xDSL ops are built from it only on request."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region

from nki_compiler.diagnostics import Site
from nki_compiler.dialects.attributes import NumbersAttr, PlainData, SiteAttr, form_attribute
from nki_compiler.dialects.building import new_op, set_ops
from nki_compiler.dialects.module import new_module, set_ranks
from nki_compiler.dialects.nki import LOOP_OPS, CoreOp
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form

Value: TypeAlias = int
"""The position of an entry in its core's trace. It also stands for the op's result, or for the variable of a loop."""


class Entry(NamedTuple):
    """One op. It holds a `Site`, because all `SiteAttr`s compare equal."""

    op: type[Operation]
    site: Site
    loop: Value | None
    """The innermost loop around it."""
    operands: tuple[Value, ...] = ()
    type: Attribute | None = None
    """The type of its result, or of a loop's variable."""
    form: Form | None = None
    offsets: tuple[int, ...] = ()


@dataclass
class CoreTrace:
    """The ops of one core, in program order."""

    entries: list[Entry] = field(default_factory=list)
    properties: dict[Value, dict[str, PlainData[Any]]] = field(default_factory=dict)
    """The properties that few ops have, such as a name, an ordering edge or a constant's contents."""
    variable_names: dict[Value, str | None] = field(default_factory=dict)
    """The name hints of the variables of loops."""

    def get(self, position: Value, name: str, default: Any = None) -> Any:
        """The plain value of one of an op's `properties`."""
        attribute = self.properties.get(position, {}).get(name)
        return default if attribute is None else attribute.data

    def set(self, position: Value, name: str, attribute: PlainData[Any]) -> None:
        self.properties.setdefault(position, {})[name] = attribute

    def truncate(self, length: int) -> None:
        """Forget the ops from this position on."""
        while len(self.entries) > length:
            self.entries.pop()
            self.properties.pop(len(self.entries), None)

    def build(self, site: Site) -> CoreOp:
        core = CoreOp(site=site)
        blocks: dict[Value | None, Block] = {None: core.block}
        ops: dict[Value | None, list[Operation]] = {None: []}
        sites: dict[int, SiteAttr] = {}
        offsets_attribute, attribute_of = cache(NumbersAttr.of), cache(form_attribute)
        values: list[Any] = []
        value_at = values.__getitem__
        for position, (cls, site, loop, operands, result_type, form, offsets) in enumerate(self.entries):
            located = sites.get(id(site)) or sites.setdefault(id(site), SiteAttr.of(site))
            properties: dict[str, Any]
            if form is None:
                properties = {"site": located}
            else:
                properties = {"form": attribute_of(form), "offsets": offsets_attribute(offsets), "site": located}
            if position in self.properties:
                properties |= self.properties[position]
            arguments = [*map(value_at, operands)] if operands else ()
            op: Operation
            if cls in LOOP_OPS:
                op = new_op(cls, properties, arguments)
                body = blocks[position] = self._new_body(position, result_type)
                ops[position] = []
                op.add_region(Region(body))
                values += body.args or (None,)
            else:
                op = new_op(cls, properties, arguments, result_type)
                values += op.results or (None,)
            ops[loop].append(op)
        for loop, block in blocks.items():
            set_ops(block, ops[loop])
        return core

    def _new_body(self, loop: Value, variable_type: Attribute | None) -> Block:
        body = Block(arg_types=[] if variable_type is None else [variable_type])
        for variable in body.args:
            variable.name_hint = self.variable_names.get(loop)
        return body


@dataclass
class Trace:
    """All that a kernel's Python recorded. Equal traces give equal modules, with equal source locations."""

    kernel: str
    definition: Site
    device: Device
    ranks: int | None = None
    cores: list[CoreTrace] = field(default_factory=list)

    def files(self) -> set[str]:
        """The source files of all its locations."""
        sites = {id(entry.site): entry.site for core in self.cores for entry in core.entries}.values()
        return {place.file for site in (self.definition, *sites) for place in (site, *site.callers())}

    def restore(self) -> ModuleOp:
        """Build a new `nki` module."""
        module = new_module([core.build(self.definition) for core in self.cores], self.kernel, self.device)
        set_ranks(module, self.ranks)
        return module
