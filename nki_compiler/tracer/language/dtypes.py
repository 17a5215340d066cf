"""The dtypes. Each is a string that equals its name."""

import sys
from importlib import import_module

DType = str


class _MlDtypeName(str):
    """The name of a type that NumPy knows only once ml_dtypes is imported, as in `array.astype(nl.bfloat16)`.

    That import takes longer than most checks do. So it happens when the name is hashed outside nkic, which NumPy does
    to look it up.
    """

    __slots__ = ()

    def __hash__(self) -> int:
        if "ml_dtypes" not in sys.modules and not sys._getframe(1).f_globals.get("__name__", "").startswith(
            "nki_compiler."
        ):
            import_module("ml_dtypes")
        return str.__hash__(self)


bool_ = "bool"
"""Stored as uint8."""
int8 = "int8"
int16 = "int16"
int32 = "int32"
int64 = "int64"
"""For scalars and plain DMA: no compute instruction takes it."""
uint8 = "uint8"
uint16 = "uint16"
uint32 = "uint32"
uint64 = "uint64"
float16 = "float16"
bfloat16: str = _MlDtypeName("bfloat16")
float32 = "float32"
tfloat32 = "tfloat32"
"""float32 with 10 bits of mantissa."""
float8_e4m3: str = _MlDtypeName("float8_e4m3")
"""Up to 240, with infinities."""
float8_e4m3fn: str = _MlDtypeName("float8_e4m3fn")
"""Up to 448, without infinities."""
float8_e5m2: str = _MlDtypeName("float8_e5m2")
float8_e8m0fnu: str = _MlDtypeName("float8_e8m0fnu")
"""A power of two: the scale of MX data."""
float8_e4m3fn_x4 = "float8_e4m3fn_x4"
"""Four values in one element, for MX instructions."""
float8_e5m2_x4 = "float8_e5m2_x4"
"""Four values in one element, for MX instructions."""
float4_e2m1fn_x4 = "float4_e2m1fn_x4"
"""Four values in one element, for MX instructions."""
