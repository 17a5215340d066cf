"""The operators of a sequencer's register ALU, shared by constant folding and every backend."""

import operator
from collections.abc import Callable, Mapping

MAX_OFFSET = (1 << 63) - 1


def scale_offset(index: int, step: int) -> int:
    """`index * step`, saturated to 64 bits, so that an offset far outside a tensor cannot wrap back into it."""
    return max(-MAX_OFFSET, min(index * step, MAX_OFFSET))


ALU_OPERATORS: Mapping[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
    "shift_right": lambda value, bits: value >> (bits & 31),
    "multiply_saturating": scale_offset,
}
"""Operators on signed values. Results are not wrapped, and `divide` and `mod` may raise ZeroDivisionError."""

WIDE_OPERATORS = ("add", "subtract", "multiply", "multiply_saturating")
"""The operators that also work on a 64-bit register pair."""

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
