"""The activation functions. The hardware approximates them; here each is computed in float64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from nki_compiler.backends.semantics.state import Array

Unary = Callable[[Array], Array]

_SATURATION = 1e4
"""The magnitude beyond which the gates are exactly 0 or 1. Clipping to it avoids infinity times zero."""
_ERFC_END = 11.0
"""The argument from which erfc underflows float32."""
_GELU_SLOPE = 1.702


@cache
def _erfc_coefficients() -> list[float]:
    """A polynomial in `t = 2 / (2 + x)` for `erfc(x) * exp(x * x)`, highest power first. NumPy has no erf."""

    def scaled(points: Array) -> Array:
        return np.array([math.erfc(x) * math.exp(x * x) for x in 2 / points - 2])

    fit = np.polynomial.Chebyshev.interpolate(scaled, 17, domain=(2 / (2 + _ERFC_END), 1))
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef[::-1]]


def _erfc(x: Array) -> Array:
    t = 2 / (2 + np.minimum(np.abs(x), _ERFC_END))
    tail: Array = np.zeros(t.shape)
    for coefficient in _erfc_coefficients():
        tail *= t
        tail += coefficient
    tail *= np.exp(-x * x)
    return np.where(x < 0, 2 - tail, tail)


def _erf(x: Array) -> Array:
    square = x * x
    series = 2 / math.sqrt(math.pi) * x * (1 - square * (1 / 3 - square * (1 / 10 - square / 42)))
    return np.where(square < 0.002, series, 1 - _erfc(x))


def _normal_cdf(x: Array) -> Array:
    return 0.5 * _erfc(x * -math.sqrt(0.5))


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def _softplus(x: Array) -> Array:
    result: Array = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return result


def _gated(gate: Unary) -> Unary:
    return lambda x: np.maximum(x, -_SATURATION) * gate(x)


def _silu_dx(x: Array) -> Array:
    result: Array = _sigmoid(x) * (1 + np.clip(x, -_SATURATION, _SATURATION) * _sigmoid(-x))
    return result


def _gelu_dx(x: Array) -> Array:
    result: Array = _normal_cdf(x) + np.clip(x, -_SATURATION, _SATURATION) * np.exp(-0.5 * x * x) / math.sqrt(
        2 * math.pi
    )
    return result


def _sin(x: Array) -> Array:
    """The engine does no range reduction: beyond pi, it extends the cubic that it uses just below pi."""
    past = np.abs(x) - math.pi
    return np.where(past > 0, np.sign(x) * (past**3 / 6 - past), np.sin(x))


_EXACT_IN_FLOAT32: Mapping[str, Unary] = {
    "copy": lambda x: x,
    "bypass": lambda x: x,
    "square": np.square,
    "abs": np.abs,
    "sign": np.sign,
    "relu": lambda x: np.maximum(x, 0),
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
}

_IN_FLOAT64: Mapping[str, Unary] = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "arctan": np.arctan,
    "sin": _sin,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "erf": _erf,
    "erf_dx": lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x),
    "silu": _gated(_sigmoid),
    "silu_dx": _silu_dx,
    "mish": _gated(lambda x: np.tanh(_softplus(x))),
    "gelu": _gated(_normal_cdf),
    "gelu_dx": _gelu_dx,
    "gelu_apprx_tanh": _gated(lambda x: _sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))),
    "gelu_apprx_sigmoid": _gated(lambda x: _sigmoid(_GELU_SLOPE * x)),
    "gelu_apprx_sigmoid_dx": lambda x: _silu_dx(_GELU_SLOPE * x),
}


def activation_function(name: str) -> Unary:
    """The float32 function of this name. `prelu` is not included, since it takes a slope."""
    if name in _EXACT_IN_FLOAT32:
        return _EXACT_IN_FLOAT32[name]
    function = _IN_FLOAT64[name]
    if isinstance(function, np.ufunc):  # Work in place: a second large array costs a page fault per page.
        return lambda x: function(wide := x.astype(np.float64), out=wide).astype(np.float32)
    return lambda x: function(x.astype(np.float64)).astype(np.float32)
