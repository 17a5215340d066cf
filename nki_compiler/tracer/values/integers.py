"""The integers that kernels pass for shapes, dims and offsets, as Python's own."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from nki_compiler.tracer.values.scalars import RuntimeValue


def as_int(value: Any, what: str) -> int:
    """A Python or NumPy integer as an int."""
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, RuntimeValue):
            raise
        raise TypeError(f"{what} must be an int, not {type(value).__name__}") from None


def as_ints(values: Any, what: str) -> tuple[int, ...]:
    """A sequence of integers, or one integer, as a tuple."""
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        return tuple(as_int(value, f"each entry of {what}") for value in one_or_many(values))


def one_or_many(values: Any) -> Iterable[Any]:
    return values if isinstance(values, tuple | list) else (values,)


def as_dim(value: Any, rank: int) -> int:
    """The position of a dim, which may count from the end."""
    dim = as_int(value, "a dim")
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for {rank} dims")
    return dim % rank
