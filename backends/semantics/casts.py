"""Conversions between dtypes. Every conversion except the identity goes through float32, and so may round twice."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nki_compiler.backends.semantics.state import Array
from nki_compiler.target.dtypes import BFLOAT16, FLOAT32, TFLOAT32, DType

Cast = Callable[[Array], Array]


@cache
def unsigned(dtype: DType) -> np.dtype[Any]:
    """The NumPy type that holds an element's bits."""
    return np.dtype(f"u{dtype.size}")


@cache
def widening(dtype: DType) -> Cast:
    """The cast from `dtype` to a C-contiguous float32 array. It may return its argument."""
    if dtype is BFLOAT16:
        return _widen_bfloat16
    if dtype.kind == "float" and dtype.size <= 2:  # A lookup table beats the scalar loops of NumPy and ml_dtypes.
        bits = unsigned(dtype)
        table = np.arange(1 << 8 * dtype.size, dtype=bits).view(dtype.numpy).astype(np.float32)
        return lambda array: table.take(array.view(bits))
    return lambda array: np.ascontiguousarray(array, np.float32)


@cache
def narrowing(dtype: DType) -> Cast:
    """The cast from float32 to `dtype`. It rounds to nearest even; integers saturate, and floats overflow."""
    storage = dtype.numpy
    if dtype is FLOAT32:
        return lambda array: array
    if dtype is TFLOAT32:
        return round_to_tfloat32
    if dtype.kind == "float":
        return lambda array: array.astype(storage)
    return _saturation(storage)


def conversion(source: DType, target: DType) -> Cast:
    if source is target:
        return lambda array: array
    widen, narrow = widening(source), narrowing(target)
    return lambda array: narrow(widen(array))


def convert(array: Array, source: DType, target: DType) -> Array:
    """Convert an array of `source` elements as the hardware does when it writes to a tensor of `target`."""
    return conversion(source, target)(array)


def literal(value: float, dtype: DType) -> Array:
    """A constant as one element of `dtype`. An integer keeps its low bits, so -1 fills any integer type with ones."""
    if dtype.kind != "float" and (isinstance(value, int) or value.is_integer()):
        return np.array([int(value) % (1 << 8 * dtype.size)], unsigned(dtype)).view(dtype.numpy)
    with np.errstate(all="ignore"):
        return narrowing(dtype)(float32_of(value).reshape(1))


def float32_of(value: float) -> Array:
    """A constant as a float32 immediate. It is a 0-d array, which NumPy handles faster than a scalar."""
    with np.errstate(over="ignore"):
        return np.array(max(-(2**128), min(value, 2**128)) if isinstance(value, int) else value, np.float32)


def round_to_tfloat32(array: Array) -> Array:
    """Keep 10 bits of the mantissa."""
    bits = array.view(np.uint32)
    rounded = (bits + 0xFFF + ((bits >> 13) & 1)) & 0xFFFFE000
    return np.where(np.isnan(array), np.float32(np.nan), rounded.view(np.float32))


def _widen_bfloat16(array: Array) -> Array:
    """Widen by shifting, which is several times faster than the element-by-element cast of ml_dtypes."""
    bits = array.view(np.uint16).astype(np.uint32, order="C")
    bits <<= 16
    return bits.view(np.float32)


def extremes(array: Array) -> tuple[float, float]:
    """The minimum and maximum of a non-empty array. Both are NaN if any value is."""
    if array.size == 1:
        return array.item(), array.item()
    return array.item(array.argmin()), array.item(array.argmax())


def _saturation(storage: np.dtype[Any]) -> Cast:
    minimum, maximum = np.iinfo(storage).min, np.iinfo(storage).max

    def saturate(array: Array) -> Array:
        rounded: Array = np.rint(array)
        low, high = extremes(rounded) if rounded.size else (0, 0)
        if minimum <= low and high <= maximum:
            return rounded.astype(storage)
        over = rounded >= np.float32(maximum)  # float32 may round the limit up, to a value that does not fit
        rounded[over | np.isnan(rounded)] = 0
        result: Array = np.maximum(rounded, minimum, out=rounded).astype(storage)
        result[over] = maximum
        return result

    return saturate
