"""Statements as templates with integer parameters, the form in which they are rolled and printed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from nki_compiler.emitter.syntax import NumberedName, OptionalArgument, Slice, Statement, Text, Use
from nki_compiler.emitter.variables import Variable

Affine: TypeAlias = tuple[int, ...]
"""A constant, followed by a coefficient for each enclosing rolled loop, innermost first."""

Parameter: TypeAlias = tuple[Affine | None, ...]
"""The ways to write one integer. A list index has two, from the front and from the back. None marks one that failed."""

_ASSIGNMENT = " = "


class Hole(NamedTuple):
    """A place in a template that takes parameters: one for an integer, two for a slice, and any number for a name."""

    step: int = 0
    """The step of a slice, and 0 for any other hole."""
    pieces: tuple[str, ...] = ()
    """The text around the numbers of a name."""
    keyword: str = ""
    default: int = 0
    """The keyword and the default of an optional argument."""


Part: TypeAlias = str | Hole | Variable


@dataclass(frozen=True, eq=False)
class Template:
    """A statement without its parameters. Templates are interned, so equal ones are identical."""

    parts: tuple[Part, ...]
    """A rolled loop has none. Its first parameter is its trip count."""
    body: tuple[Template, ...] | None

    @cached_property
    def assigns(self) -> Part | None:
        """The variable that the statement assigns, if any."""
        return self.parts[0] if self.parts[1:2] == (_ASSIGNMENT,) else None

    @cached_property
    def reads(self) -> set[Part | None]:
        """The variables whose earlier values the statement or its body reads."""
        found: set[Part | None] = set()
        for inner in reversed(self.body or ()):
            found = found - {inner.assigns} | inner.reads
        return found | {part for part in self.parts[self.assigns is not None :] if isinstance(part, Variable)}


class Node(NamedTuple):
    """A statement: its template, and the parameters of its holes and then of its body's, in order."""

    template: Template
    parameters: tuple[Parameter, ...]


class Templates:
    """The table of interned templates."""

    def __init__(self) -> None:
        self._known: dict[object, Template] = {}

    def node(self, parts: Iterable[Part], parameters: Iterable[Parameter], body: list[Node] | None) -> Node:
        key = tuple(parts), None if body is None else tuple(each.template for each in body)
        template = self._known.get(key) or self._known.setdefault(key, Template(*key))
        return Node(template, (*parameters, *(parameter for each in body or () for parameter in each.parameters)))


class Splitter:
    """Splits the statements of one core into parts and parameters. It must see them in program order."""

    def __init__(self, variables: Mapping[Hashable, Variable]) -> None:
        self._variables = variables
        self._lengths: Counter[Variable] = Counter()
        self._positions: dict[Hashable, int] = {}

    def split(self, statement: Statement) -> tuple[list[Part], list[Parameter]]:
        parts, parameters = self._split_text(statement.text)
        if statement.defines is None or statement.is_function:
            return parts, parameters
        variable = self._variables[statement.defines.key]
        if not variable.is_list:
            return [variable, _ASSIGNMENT, *parts], parameters
        self._positions[statement.defines.key] = self._lengths[variable]
        self._lengths[variable] += 1
        return [f"{variable.name}.append(", *parts, ")"], parameters

    def _split_text(self, text: Text) -> tuple[list[Part], list[Parameter]]:
        parts: list[Part] = []
        parameters: list[Parameter] = []
        for part in text:
            if isinstance(part, str):
                parts.append(part)
            elif isinstance(part, Use):
                variable = self._variables[part.key]
                parts.append(variable)
                if variable.is_list:
                    position = self._positions[part.key]
                    parts += ["[", Hole(), "]"]
                    parameters.append(((position,), (position - self._lengths[variable],)))
            elif isinstance(part, Slice):
                parts.append(Hole(step=part.step))
                parameters += [((part.start,),), ((part.count,),)]
            elif isinstance(part, NumberedName):
                parts.append(Hole(pieces=part.pieces))
                parameters += [((number,),) for number in part.numbers]
            elif isinstance(part, OptionalArgument):
                parts.append(Hole(keyword=part.keyword, default=part.default))
                parameters.append(((part.value,),))
            else:
                parts.append(Hole())
                parameters.append(((part,),))
        return parts, parameters
