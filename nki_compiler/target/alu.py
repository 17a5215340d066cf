"""What a sequencer's register ALU computes. Constant folding and every backend share it."""

import operator
from collections.abc import Callable, Mapping

ALU_OPERATORS: Mapping[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
    "shift_right": lambda value, bits: value >> (bits & 31),
}
"""On signed values, before wrapping. `divide` and `mod` raise ZeroDivisionError."""

WIDE_OPERATORS = ("add", "subtract", "multiply")
"""Those that also work on a pair of registers."""

CONDITIONS: Mapping[str, Callable[[int, int], bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
    "ne": operator.ne,
}


def wrap(value: int, width: int) -> int:
    """The signed value of the low `width` bits."""
    half = 1 << (width - 1)
    return (value + half) % (2 * half) - half
