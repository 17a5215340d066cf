"""Converts the shapes, dims and offsets that kernels pass to Python ints."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from nki_compiler.tracer.values.scalars import RuntimeValue


def as_int(value: Any, what: str) -> int:
    """Convert a Python or NumPy integer to an int. `what` names the argument in the error message."""
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, RuntimeValue):
            raise
        raise TypeError(f"{what} must be an int, not {type(value).__name__}") from None


def as_ints(values: Any, what: str) -> tuple[int, ...]:
    """Convert a sequence of integers, or a single integer, to a tuple of ints."""
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        return tuple(as_int(value, f"each entry of {what}") for value in as_sequence(values))


def as_sequence(values: Any) -> Iterable[Any]:
    return values if isinstance(values, tuple | list) else (values,)


def as_dim(value: Any, rank: int) -> int:
    """Convert a dim, which counts from the end if it is negative, to an index in `range(rank)`."""
    dim = as_int(value, "a dim")
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for {rank} dims")
    return dim % rank
