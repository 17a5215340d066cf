"""Assigns values to Python variables.

Values that share a name in the kernel share a variable, if each is dead before the next is defined. Values from one
place in the kernel that are live together go into a list, which a rolled loop can index.
"""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeAlias

from nki_compiler.emitter.syntax import Definition, Statement, Use

_RESERVED = ("nki", "nisa", "nl", "ncc", "np", "ml_dtypes", "range", "float", "tuple", "body", "to_scalar", "_")

Scope: TypeAlias = tuple[int, ...]
"""The functions that enclose a statement, outermost first."""


class Names:
    """The identifiers of the emitted file. Users' text enters the source as an identifier only through this class."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)

    def fresh(self, preferred: str) -> str:
        """An unused identifier that is as close to `preferred` as possible."""
        name = unicodedata.normalize("NFKC", preferred)
        if not name.isidentifier():
            name = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
            name = name if name.isidentifier() else f"value{name}"
        if keyword.iskeyword(name) or name == "__debug__" or name.startswith("CONSTANT_"):
            name = f"{name.lower()}_"
        candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
        self._taken.add(name := next(each for each in candidates if each not in self._taken))
        return name

    def loop_variables(self) -> Iterator[str]:
        candidates = (f"{letter}{number or ''}" for number in count() for letter in "ijkmnpq")
        return (name for name in candidates if name not in self._taken)


@dataclass(frozen=True)
class Variable:
    name: str
    is_list: bool = False


class _Event(NamedTuple):
    """A definition or a use of a value."""

    key: Hashable
    scope: Scope
    definition: Definition | None = None
    is_parameter: bool = False


def assign_variables(
    cores: Sequence[list[Statement]], arguments: Mapping[Hashable, str], names: Names
) -> dict[Hashable, Variable]:
    """The variable of each value. Both cores get the same variables, so that their statements can be merged."""
    events = [event for statements in cores for event in _events(statements, ()) if event.key not in arguments]
    defined = {event.key: event for event in events if event.definition is not None}

    def by_name(key: Hashable) -> Hashable:
        """A function's assignments are local to it, so each depth of nesting has variables of its own."""
        event = defined[key]
        return event.definition and event.definition.name, len(event.scope), event.is_parameter

    def by_origin(key: Hashable) -> Hashable:
        definition = defined[key].definition
        return by_name(key), definition.origin if definition and by_name(key) in overlapping else None

    overlapping = _groups_with_overlap(events, defined, by_name)
    lists = _groups_with_overlap(events, defined, by_origin)
    variables: dict[Hashable, Variable] = {}
    assigned = {key: Variable(name) for key, name in arguments.items()}
    for key, event in defined.items():
        group = by_origin(key)
        if group not in variables and event.definition is not None:
            variables[group] = Variable(names.fresh(event.definition.name), group in lists)
        assigned[key] = variables[group]
    return assigned


def _events(statements: Iterable[Statement], scope: Scope) -> Iterator[_Event]:
    for statement in statements:
        inner, defines = (*scope, id(statement)) if statement.is_function else scope, statement.defines
        if not statement.is_function:
            yield from (_Event(part.key, scope) for part in statement.text if type(part) is Use)
        if defines is not None:
            yield _Event(defines.key, inner, defines, statement.is_function)
        yield from _events(statement.body or (), inner)


def _groups_with_overlap(
    events: Iterable[_Event], defined: Mapping[Hashable, _Event], group_of: Callable[[Hashable], Hashable]
) -> set[Hashable]:
    """The groups that one variable cannot hold: a use is not of the latest definition, or is outside its scope."""
    groups = {key: group_of(key) for key in defined}
    latest: dict[Hashable, Hashable] = {}
    found = set()
    for event in events:
        group, scope = groups[event.key], defined[event.key].scope
        if event.definition is not None:
            latest[group] = event.key
        elif latest[group] is not event.key or event.scope[: len(scope)] != scope:
            found.add(group)
    return found
