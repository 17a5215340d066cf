"""The syntax of the emitted source: text with typed holes, and statements made of it.

A hole holds what may vary between the iterations of a loop. Two statements that differ only in their holes can be
rolled into one.
"""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeAlias

from nki_compiler.diagnostics import CompileError, Site, diagnose
from nki_compiler.target.dtypes import BOOL, DType


@dataclass(frozen=True, slots=True)
class Slice:
    """A slice of `count` elements."""

    start: int
    count: int
    step: int = 1


class NumberedName(NamedTuple):
    """A string with numbers in it, such as "load_3", which becomes an f-string in a loop."""

    pieces: tuple[str, ...]
    """The text before, between and after the numbers."""
    numbers: tuple[int, ...]


class OptionalArgument(NamedTuple):
    """An integer argument, other than a call's first, that is left out if it has its default on every iteration."""

    keyword: str
    value: int
    default: int


class Use(NamedTuple):
    """The variable that holds an SSA value, or the handle of an instruction."""

    key: Hashable


Text: TypeAlias = tuple[str | int | Slice | NumberedName | OptionalArgument | Use, ...]
"""A piece of source. A `str` is printed as it is, and everything else is a hole."""

ARGUMENT_SEPARATOR = ",\0"
"""Separates the arguments of a statement's outermost call. A long line is broken only there."""

PARENTHESIZE = "\1"
"""Precedes an integer that needs parentheses if rolling turns it into an expression."""


class Definition(NamedTuple):
    """A value that a statement binds to a variable."""

    key: Hashable
    name: str
    """The preferred name of the variable."""
    origin: Hashable
    """Definitions of one name and one origin always share a variable."""


@dataclass
class Statement:
    """An expression, or the header of a compound statement."""

    text: Text
    defines: Definition | None = None
    """The variable that is assigned the expression, or the parameter of a function."""
    body: list[Statement] | None = None
    is_function: bool = field(default=False, kw_only=True)


def joined(items: Iterable[Text], separator: str = ", ") -> Text:
    return tuple(part for item in items for part in (separator, *item))[1:]


def tuple_of(items: Iterable[Text]) -> Text:
    items = list(items)
    return ("(", *joined(items), ",)" if len(items) == 1 else ")")


def list_of(items: Iterable[Text]) -> Text:
    return ("[", *joined(items), "]")


def call(function: str, arguments: Iterable[Text]) -> Text:
    return (f"{function}(", *joined(arguments, ARGUMENT_SEPARATOR), ")")


def literal(value: Any) -> Text:
    """The source of None, a bool, a number, a string, or a tuple of these."""
    if isinstance(value, tuple):
        items = map(literal, value)
        return list_of(items) if any(isinstance(item, tuple) for item in value) else tuple_of(items)
    if isinstance(value, str):
        parts = re.split(r"(?<![0-9])(0|[1-9][0-9]{0,8})(?![0-9])", value)
        return (NumberedName(tuple(parts[::2]), tuple(map(int, parts[1::2]))),)
    if isinstance(value, float) and not math.isfinite(value):
        return (f'float("{"-" * (math.copysign(1, value) < 0)}{abs(value)}")',)
    return (value if type(value) is int else repr(value),)


def dtype_text(dtype: DType) -> str:
    return "nl.bool_" if dtype is BOOL else f"nl.{dtype.name}"


def refuse(site: Site, what: str) -> NoReturn:
    """Report a part of the IR that no NKI source gives. Only a pass or an edited IR file can make one."""
    raise CompileError([diagnose("not-supported", site, f"{what} cannot be written in NKI source")])
