"""Operators as kernels name them, and as options hold them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nki_compiler.target.operators import OPERATORS
from nki_compiler.tracer.objects import NKIObject

if TYPE_CHECKING:
    from nki_compiler.tracer.tensor import NkiTensor

Operator = Callable[..., Any]
"""An `Op`, a reduction such as `nl.max`, or the NumPy function of the same name."""

_SYNONYMS = {
    "max": "maximum",
    "amax": "maximum",
    "min": "minimum",
    "amin": "minimum",
    "sum": "add",
    "prod": "multiply",
    "mean": "average",
    "absolute": "abs",
    "remainder": "mod",
    "true_divide": "divide",
}


class Op(NKIObject):
    """An operator, such as `nl.add`. Instructions take it as `op`, and calling it computes a new tile."""

    name: str

    def __init__(self, name: str) -> None:
        self.name = self.__name__ = name

    def __call__(self, x: NkiTensor | float, y: Any = None, dtype: str | None = None) -> NkiTensor:
        """A new tile with the operator applied to `x`, or to `x` and `y`, as `dtype` if that is given."""
        from nki_compiler.tracer.language.arithmetic import apply

        return apply(self, x, y, dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"nl.{self.name}"


def operator_name(value: object) -> str | None:
    """The name of an `Op`, or of the operator that a reduction of `nki.language` or a NumPy function stands for."""
    module = getattr(value, "__module__", None) or ""
    if not (isinstance(value, Op | np.ufunc) or module.partition(".")[0] in ("numpy", "nki_compiler")):
        return None
    name = getattr(value, "__name__", "")
    name = _SYNONYMS.get(name, name)
    return name if name in OPERATORS else None
