"""Readers and writers of an instruction's operands.

A reader returns a C-contiguous (P, F) array, whatever the operand's strides are. NumPy chooses its loops, and so the
order of a sum, by memory layout, so this keeps the bits identical in every backend. The array may be the operand's own
memory: a function must not modify it, and must finish reading it before its first write.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.semantics.casts import Cast, float32_of, literal, narrowing, unsigned, widening
from nki_compiler.backends.semantics.state import Array
from nki_compiler.target.dtypes import INT64, UINT32, DType
from nki_compiler.target.forms import Form

Views = Sequence[Array]
Function = Callable[..., None]
Builder = Callable[[Form], Function]
"""A semantics function: it takes a form, and builds the function that executes it."""
Reader = Callable[[Views], Array]
Writer = Callable[[Views, Array], None]


class DataPath(NamedTuple):
    """The internal type in which an engine computes, with the casts from and to the operands' dtypes."""

    decode: Callable[[DType], Cast]
    encode: Callable[[DType], Cast]
    constant: Callable[[float], Array]


def _truncation(dtype: DType) -> Cast:
    bits, storage = unsigned(dtype), dtype.numpy
    return lambda array: array.astype(bits).view(storage)


def _zero_extension(dtype: DType) -> Cast:
    bits = unsigned(dtype)
    return lambda array: np.ascontiguousarray(array.view(bits), np.uint32)


FLOATS = DataPath(widening, narrowing, float32_of)
"""The float32 path, which all arithmetic uses except GpSimd's on 32-bit integers."""
INTEGERS = DataPath(
    lambda dtype: lambda array: np.ascontiguousarray(array, np.int64),
    _truncation,
    lambda value: literal(value, INT64).reshape(()),
)
"""The exact integer path. A result is truncated to its low bits."""
BITS = DataPath(_zero_extension, _truncation, lambda value: literal(value, UINT32).reshape(()))
"""The unsigned 32-bit path of bitwise operators, on which a right shift brings in zeros."""


def reader(form: Form, role: str, path: DataPath = FLOATS) -> Reader:
    """A reader of an operand that is a tile or a constant. An absent constant is 0."""
    if role not in form.roles:
        value = path.constant(0 if form.options[role] is None else form.options[role])
        return lambda views: value
    return cast_reader(form, role, path.decode(form[role].dtype))


def cast_reader(form: Form, role: str, cast: Cast = np.ascontiguousarray) -> Reader:
    """A reader that applies `cast` to a tile. By default it keeps the tile's dtype."""
    index, access = form.roles.index(role), form[role]
    rows = (access.partitions, access.free_size)
    if access.shape == rows:
        return lambda views: cast(views[index])
    return lambda views: cast(views[index]).reshape(rows)


def writer(form: Form, role: str = "dst", path: DataPath = FLOATS) -> Writer:
    """A writer that casts values from a data path and fills a tile with them in row-major order."""
    return cast_writer(form, role, path.encode(form[role].dtype))


def cast_writer(form: Form, role: str = "dst", cast: Cast = np.asarray) -> Writer:
    """A writer that applies `cast`. By default the values must already have the tile's dtype."""
    index, shape = form.roles.index(role), form[role].shape

    def write(views: Views, values: Array) -> None:
        views[index][...] = cast(values).reshape(shape)

    return write
