"""Reading and writing an instruction's operands.

A reader gives a C-contiguous (P, F) array whatever the operand's strides are. NumPy picks its loops, and with them
the order of a sum, by the layout, so this is what makes the bits the same in every backend. The array may be the
operand's own memory: a function must not change it, and must be done with it before its first write.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.semantics.casts import Cast, float32_of, literal, narrowing, unsigned, widening
from nki_compiler.backends.semantics.state import Array
from nki_compiler.target.dtypes import INT32, INT64, UINT32, DType
from nki_compiler.target.forms import Form

Views = Sequence[Array]
Function = Callable[..., None]
Meaning = Callable[[Form], Function]
Reader = Callable[[Views], Array]
Writer = Callable[[Views, Array], None]


class Path(NamedTuple):
    """A data path: the type in which an engine holds values between its operands."""

    decode: Callable[[DType], Cast]
    encode: Callable[[DType], Cast]
    constant: Callable[[float], Array]


def _truncation(dtype: DType) -> Cast:
    bits, storage = unsigned(dtype), dtype.numpy
    return lambda array: array.astype(bits).view(storage)


def _zero_extension(dtype: DType) -> Cast:
    bits = unsigned(dtype)
    return lambda array: np.ascontiguousarray(array.view(bits), np.uint32)


FLOATS = Path(widening, narrowing, float32_of)
"""float32, which all arithmetic takes unless it is GpSimd's on 32-bit integers."""
INTEGERS = Path(
    lambda dtype: lambda array: np.ascontiguousarray(array, np.int64),
    _truncation,
    lambda value: literal(value, INT64).reshape(()),
)
"""Exact integers, of which a result keeps its low bits."""
BITS = Path(_zero_extension, _truncation, lambda value: literal(value, UINT32).reshape(()))
"""32 bits without a sign, so that a shift to the right brings in zeros."""


def is_exact(form: Form) -> bool:
    """Whether arithmetic is on integers: GpSimd's is, when every tile is int32 or uint32."""
    return form.engine == "gpsimd" and all(access.dtype in (INT32, UINT32) for access in form.data_accesses)


def reader(form: Form, role: str, path: Path = FLOATS) -> Reader:
    """Reads a tile, or gives the constant that stands in its place. An absent constant is 0."""
    if role not in form.roles:
        value = path.constant(0 if form.options[role] is None else form.options[role])
        return lambda views: value
    return cast_reader(form, role, path.decode(form[role].dtype))


def cast_reader(form: Form, role: str, cast: Cast = np.ascontiguousarray) -> Reader:
    """Reads a tile through `cast`; by default, in its own dtype."""
    index, access = form.roles.index(role), form[role]
    rows = (access.partitions, access.free_size)
    if access.shape == rows:
        return lambda views: cast(views[index])
    return lambda views: cast(views[index]).reshape(rows)


def writer(form: Form, role: str = "dst", path: Path = FLOATS) -> Writer:
    """Writes as many values as the tile has elements, in row-major order."""
    return cast_writer(form, role, path.encode(form[role].dtype))


def cast_writer(form: Form, role: str = "dst", cast: Cast = np.asarray) -> Writer:
    """Writes a tile through `cast`; by default, values that have its dtype."""
    index, shape = form.roles.index(role), form[role].shape

    def write(views: Views, values: Array) -> None:
        views[index][...] = cast(values).reshape(shape)

    return write
