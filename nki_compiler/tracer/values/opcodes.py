"""Opcodes: the operators, such as add or exp, that instructions take as arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nki_compiler.target.operators import OPERATORS
from nki_compiler.tracer.values.objects import NKIObject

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


class Opcode(NKIObject):
    """The operator that an instruction applies. It equals the `nl.Op` of the same name, but cannot be called."""

    name: str

    def __init__(self, name: str) -> None:
        self.name = self.__name__ = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opcode) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"nl.{self.name}"


Operator = Opcode | Callable[..., Any]
"""An operator such as `nl.add`, a reduction such as `nl.max`, or the NumPy function of the same name."""

# The opcodes that the default arguments of `nki.isa` and the implementation of `nl.Op` use.
ABS = Opcode("abs")
ADD = Opcode("add")
EQUAL = Opcode("equal")
GREATER = Opcode("greater")
INVERT = Opcode("invert")
LESS = Opcode("less")
LOG1P = Opcode("log1p")
LOGICAL_XOR = Opcode("logical_xor")
MAXIMUM = Opcode("maximum")
MINIMUM = Opcode("minimum")
MULTIPLY = Opcode("multiply")
NOT_EQUAL = Opcode("not_equal")
POWER = Opcode("power")
RSQRT = Opcode("rsqrt")
SIGN = Opcode("sign")
SIN = Opcode("sin")
SUBTRACT = Opcode("subtract")


def operator_name(value: object) -> str | None:
    """Return the opcode name for an `Opcode`, an `nki.language` reduction or a NumPy function, else None."""
    module = getattr(value, "__module__", None) or ""
    if not (isinstance(value, Opcode | np.ufunc) or module.partition(".")[0] in ("numpy", "nki_compiler")):
        return None
    name = getattr(value, "__name__", "")
    name = _SYNONYMS.get(name, name)
    return name if name in OPERATORS else None
