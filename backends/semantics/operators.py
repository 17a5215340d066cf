"""The operators of the element-wise ALUs, and their folds."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from nki_compiler.backends.semantics.state import Array
from nki_compiler.target.operators import COMPARISONS, LOGICAL

Operator = Callable[[Array, Array], Array]

_SMALLEST_NORMAL = 2.0**-126
_ABSORBS_SUBNORMALS = 2.0**-100
"""Adding a subnormal to a float32 of at least this magnitude leaves it unchanged."""

BASIC_UFUNCS: Mapping[str, np.ufunc] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
"""The operators that all of NumPy's loops round correctly, so that they can run on operands of any layout."""

PREDICATES: Mapping[str, np.ufunc] = {name: getattr(np, name) for name in COMPARISONS | LOGICAL}

_UFUNCS: Mapping[str, np.ufunc] = {
    **BASIC_UFUNCS,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "left_shift": np.left_shift,
    "right_shift": np.right_shift,
}

IDENTITIES: Mapping[str, float] = {
    "add": 0.0,
    "subtract": 0.0,
    "multiply": 1.0,
    "maximum": -np.inf,
    "minimum": np.inf,
    "abs_max": 0.0,
    "abs_min": np.inf,
}
"""The identity of each reduction operator, which is the value of an accumulator after a reset."""


def _power(base: Array, exponent: Array) -> Array:
    inexact: Array = np.float_power(base, exponent)
    if base.dtype.kind == "f":
        return inexact.astype(np.float32)
    reciprocal = np.where(np.abs(base) == 1, inexact, 0).astype(np.int64)
    return np.where(exponent < 0, reciprocal, np.power(base, np.maximum(exponent, 0)))


def _as_number(predicate: np.ufunc) -> Operator:
    return lambda x, y: predicate(x, y).astype(x.dtype)


_OPERATORS: Mapping[str, Operator] = {
    **_UFUNCS,
    **{name: _as_number(predicate) for name, predicate in PREDICATES.items()},
    "power": _power,
    "divide": np.divide,  # No engine has these three. They run only if the user allows `no-division`.
    "mod": np.mod,
    "fmod": np.fmod,
    "abs_max": lambda x, y: np.where((np.abs(x) > np.abs(y)) | np.isnan(x), x, y),
    "abs_min": lambda x, y: np.where((np.abs(x) < np.abs(y)) | np.isnan(x), x, y),
}

_UNARY: Mapping[str, Callable[[Array], Array]] = {
    "bypass": lambda x: x,
    "invert": np.invert,
    "abs": np.abs,
    "square": np.square,
    "relu": lambda x: np.maximum(x, 0),
    "reciprocal": lambda x: np.float32(1) / x,
    "rsqrt": lambda x: (1 / np.sqrt(x, dtype=np.float64)).astype(np.float32),
}


def stage(name: str | None, reverse: bool = False) -> Operator:
    """One ALU stage, as a function of the data and the operand. A unary operator ignores the operand."""
    if name is None or name in _UNARY:
        unary = _UNARY[name or "bypass"]
        return lambda data, operand: unary(data)
    operator = _OPERATORS[name]
    return (lambda data, operand: operator(operand, data)) if reverse else operator


def fold(name: str, values: Array, axis: int = -1) -> Array:
    """Reduce one axis of a C-contiguous array to size 1."""
    result: Array
    if name in _UFUNCS:
        result = _UFUNCS[name].reduce(values, axis, keepdims=True)
    elif name in PREDICATES:
        result = PREDICATES[name].reduce(values != 0, axis, keepdims=True).astype(values.dtype)
    elif name == "average":
        result = np.add.reduce(values, axis, keepdims=True) / np.float32(values.shape[axis])
    else:
        backwards = np.flip(values, axis)  # Of two equal magnitudes, the later one wins.
        pick = np.argmax if name == "abs_max" else np.argmin
        result = np.take_along_axis(backwards, pick(np.abs(backwards), axis, keepdims=True), axis)
    return result


def scalar_engine_product(x: Array, scale: Array) -> Array:
    """`x * scale` as the Scalar engine computes it, which flushes a subnormal product to zero."""
    return _flushed(x * scale)


def _flushed(product: Array) -> Array:
    """Set the subnormal values of a new array to zero in place, keeping their signs."""
    is_tiny = np.abs(product) < _SMALLEST_NORMAL
    return np.multiply(product, 0, out=product, where=is_tiny) if is_tiny.any() else product


def fused_multiply_add(x: Array, scale: Array, bias: Array) -> Array:
    """`x * scale + bias` as the Scalar engine computes it: with one rounding, after flushing a subnormal product.

    The product is exact in float64. Rounding the sum to float64 and then to float32 goes wrong only if the first
    rounding lands halfway between two float32 values, so those few sums are moved towards their true value.
    """
    total: Array = np.multiply(x, scale, dtype=np.float64)
    if (np.abs(bias) < _ABSORBS_SUBNORMALS).any():
        _flushed(total)
    total += bias
    halfway = (total.view(np.uint64) & 0x1FFFFFFF) == 0x10000000
    if halfway.any():
        a, b, c = (np.broadcast_to(term, total.shape)[halfway].astype(np.float64) for term in (x, scale, bias))
        rounded, product = total[halfway], _flushed(a * b)
        share = rounded - product
        lost = (product - (rounded - share)) + (c - share)
        total[halfway] = np.where(lost == 0, rounded, np.nextafter(rounded, np.copysign(np.inf, lost)))
    return total.astype(np.float32)
