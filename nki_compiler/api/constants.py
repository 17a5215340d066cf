"""Snapshots of a kernel's constant arguments, to detect a run whose constants are not those of the compile."""

from __future__ import annotations

import argparse
import dataclasses
import reprlib
import sys
from array import array
from collections import deque
from collections.abc import Mapping, Set
from enum import Enum
from functools import partial
from numbers import Number
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from nki_compiler.target.literals import exact_repr
from nki_compiler.tracer.values.objects import NKIObject
from nki_compiler.tracer.values.opcodes import operator_name

_MAX_OBJECT_DEPTH = 4
"""How many levels of ordinary objects are followed. Deeper objects are unlikely to be part of a configuration."""


class _Summary(NamedTuple):
    """The description and comparison key of a mutable value, or of a container whose items are stored separately."""

    text: str
    key: object = None


class ConstantSnapshot:
    """The parts of a constant at one moment, by their paths, such as `config.tiles[0]`."""

    def __init__(self, name: str, value: object) -> None:
        self._parts: dict[str, object] = {}
        self._seen: set[int] = set()
        self._add(name, value, (), 0)

    def difference(self, later: ConstantSnapshot) -> str | None:
        """Describe the first part that differs. An attribute that only one side has, such as a cache, is ignored."""
        for path, compiled in self._parts.items():
            if _differs(compiled, given := later._parts.get(path, compiled)):
                return f"{path}={_shown(compiled)}, and got {_shown(given)}"
        return None

    def _add(self, path: str, value: Any, ancestors: tuple[int, ...], depth: int) -> None:
        self._parts[path], children = _split(value)
        if not children or id(value) in ancestors:
            return
        if not (dataclasses.is_dataclass(value) or isinstance(value, tuple | list | deque | Mapping | NKIObject)):
            if depth >= _MAX_OBJECT_DEPTH or id(value) in self._seen:
                return
            self._seen.add(id(value))
            depth += 1
        for suffix, child in children.items():
            self._add(path + suffix, child, (*ancestors, id(value)), depth)


def _split(value: Any) -> tuple[object, dict[str, Any]]:
    """What to compare of a value itself, and its children by the suffixes of their paths."""
    if value is None or isinstance(value, Number | str | bytes | np.generic):
        return value, {}
    if isinstance(value, tuple | list | deque):
        return _Summary(reprlib.repr(value), len(value)), {f"[{index}]": item for index, item in enumerate(value)}
    if isinstance(value, Mapping):
        return _Summary(reprlib.repr(value), set(value)), {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, Set):
        return _Summary(reprlib.repr(value), set(value)), {}
    if isinstance(value, np.ndarray | array | bytearray):
        return _Summary(reprlib.repr(value), hash(np.asarray(value).tobytes())), {}
    if isinstance(value, Enum | type | ModuleType):  # by name, since a file that runs again defines them anew
        return _Summary(repr(value), getattr(value, "__name__", None) or value.name), {}  # type: ignore[union-attr]
    if name := operator_name(value):
        return _Summary(repr(value), name), {}
    if isinstance(value, FunctionType):
        code = value.__code__
        closure = {f".{name}": _contents(cell) for name, cell in zip(code.co_freevars, value.__closure__ or ())}
        key = code.co_code, code.co_names, [each for each in code.co_consts if not isinstance(each, type(code))]
        return _Summary(repr(value), key), closure | {".__defaults__": value.__defaults__}
    if not (attributes := _attributes(value)):
        return value, {}
    children = {f".{name}": getattr(value, name) for name in attributes if hasattr(value, name)}
    return _Summary(f"a {type(value).__name__}", type(value).__name__), children


def _attributes(value: object) -> list[str]:
    """The names of an object's data attributes. Those of the standard library, such as a logger, stay opaque."""
    if isinstance(value, partial):
        return ["func", "args", "keywords"]
    if isinstance(value, MethodType):
        return ["__func__", "__self__"]
    is_record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace | argparse.Namespace)
    if not is_record and type(value).__module__.partition(".")[0] in sys.stdlib_module_names:
        return []
    slots = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    return [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("__")]


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return None


def _shown(part: object) -> str:
    return part.text if isinstance(part, _Summary) else exact_repr(part)


def _differs(compiled: Any, given: Any) -> bool:
    """Whether two parts are certain to differ. Objects that cannot be compared count as equal."""
    if isinstance(compiled, _Summary) and isinstance(given, _Summary):
        return compiled.key != given.key
    if isinstance(compiled, float | np.floating) and isinstance(given, float | np.floating):
        return exact_repr(float(compiled)) != exact_repr(float(given))
    if type(compiled) is type(given) and not any("__eq__" in vars(base) for base in type(given).__mro__[:-1]):
        return False
    try:
        return bool(compiled != given) and repr(compiled) != repr(given)
    except (TypeError, ValueError, RuntimeError):
        return False
