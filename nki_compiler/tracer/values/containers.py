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
    ancestors: tuple[int, ...] = (),
) -> Any:
    """Return `value` with each leaf replaced by `replace(path, leaf)`.

    It descends into tuples, lists, dicts, dataclasses and `NKIObject`s. A container with leaves is copied and never
    modified, and one without is returned as it is. `ancestors` holds the ids of the enclosing containers, to stop at
    cycles.
    """
    if is_leaf(value):
        return replace(path, value)
    if id(value) in ancestors or not (children := _children(value)):
        return value
    ancestors = (*ancestors, id(value))
    path_format = "{}[{!r}]" if isinstance(value, tuple | list | dict) else "{}.{}"
    new = {
        key: map_leaves(child, is_leaf, replace, path_format.format(path, key), ancestors)
        for key, child in children.items()
    }
    if all(new[key] is child for key, child in children.items()):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(new.values())
    clone = copy.copy(value)
    for key, child in new.items():
        if isinstance(clone, list | dict):
            clone[key] = child
        else:
            object.__setattr__(clone, key, child)  # The dataclass may be frozen.
    return clone


def _children(value: Any) -> dict[Any, Any]:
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
