"""Maps over the leaves of the nested containers in which kernels take and return tensors."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from enum import Enum
from typing import Any

from nki_compiler.tracer.values.objects import NKIObject


def map_leaves(
    value: Any,
    is_leaf: Callable[[Any], bool],
    replace: Callable[[str, Any], Any],
    path: str = "",
    enclosing: tuple[int, ...] = (),
) -> Any:
    """`value` with `replace(path, leaf)` for each leaf in its tuples, lists, dicts, dataclasses and `NKIObject`s.

    A container without leaves is returned itself. One with leaves is copied, and never changed.
    """
    if is_leaf(value):
        return replace(path, value)
    if id(value) in enclosing or not (parts := _parts(value)):
        return value
    enclosing = (*enclosing, id(value))
    spell = "{}[{!r}]" if isinstance(value, tuple | list | dict) else "{}.{}"
    new = {key: map_leaves(part, is_leaf, replace, spell.format(path, key), enclosing) for key, part in parts.items()}
    if all(new[key] is part for key, part in parts.items()):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(new.values())
    clone = copy.copy(value)
    for key, part in new.items():
        if isinstance(clone, list | dict):
            clone[key] = part
        else:
            object.__setattr__(clone, key, part)  # a dataclass may be frozen
    return clone


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if isinstance(value, type | Enum):
        return {}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})
    return vars(value) if isinstance(value, NKIObject) else {}
