"""The exact text of a constant. Unlike `repr`, it tells NaNs of different signs and payloads apart."""

from __future__ import annotations

import struct

_SIGN = 1 << 63
_QUIET_NAN = 0x7FF8 << 48


def exact_repr(value: object) -> str:
    """`repr(value)`, but a NaN is `nan`, `-nan`, or `nan<0x...>` with its float64 bits, also inside a tuple."""
    text = repr(value)
    if "nan" not in text:
        return text
    if type(value) is tuple:
        return f"({', '.join(map(exact_repr, value))}{',' * (len(value) == 1)})"
    if not isinstance(value, float):
        return text
    bits = int.from_bytes(struct.pack(">d", value))
    return {_QUIET_NAN: "nan", _QUIET_NAN | _SIGN: "-nan"}.get(bits, f"nan<{bits:#x}>")


def float_with_bits(bits: int) -> float:
    value: float = struct.unpack(">d", bits.to_bytes(8))[0]
    return value
