"""The element types of NKI."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class DType:
    """One element type. There is one instance of each, so compare with `is`."""

    name: str
    """The name in kernels: `nl.float32 == "float32"`."""
    short: str
    """The name in IR, in listings and on the command line."""
    size: int
    """The size of one element in bytes."""
    kind: Literal["int", "uint", "float", "packed"]
    storage: str
    """The NumPy or ml_dtypes type that holds its bits."""

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if not self.storage.startswith(("bfloat", "float8")):
            return np.dtype(self.storage)
        import ml_dtypes  # slow to load, and most checks never need it

        scalar_type: type[np.generic] = getattr(ml_dtypes, self.storage)
        return np.dtype(scalar_type)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_named, (self.name,)


BOOL = DType("bool", "bool", 1, "uint", "uint8")
INT8 = DType("int8", "i8", 1, "int", "int8")
INT16 = DType("int16", "i16", 2, "int", "int16")
INT32 = DType("int32", "i32", 4, "int", "int32")
INT64 = DType("int64", "i64", 8, "int", "int64")
UINT8 = DType("uint8", "u8", 1, "uint", "uint8")
UINT16 = DType("uint16", "u16", 2, "uint", "uint16")
UINT32 = DType("uint32", "u32", 4, "uint", "uint32")
UINT64 = DType("uint64", "u64", 8, "uint", "uint64")
FLOAT16 = DType("float16", "f16", 2, "float", "float16")
BFLOAT16 = DType("bfloat16", "bf16", 2, "float", "bfloat16")
FLOAT32 = DType("float32", "f32", 4, "float", "float32")
TFLOAT32 = DType("tfloat32", "tf32", 4, "float", "float32")
FLOAT8_E4M3 = DType("float8_e4m3", "f8e4m3", 1, "float", "float8_e4m3")
FLOAT8_E4M3FN = DType("float8_e4m3fn", "f8e4m3fn", 1, "float", "float8_e4m3fn")
FLOAT8_E5M2 = DType("float8_e5m2", "f8e5m2", 1, "float", "float8_e5m2")
FLOAT8_E8M0FNU = DType("float8_e8m0fnu", "f8e8m0fnu", 1, "float", "float8_e8m0fnu")
FLOAT8_E4M3FN_X4 = DType("float8_e4m3fn_x4", "f8e4m3fn_x4", 4, "packed", "uint32")
FLOAT8_E5M2_X4 = DType("float8_e5m2_x4", "f8e5m2_x4", 4, "packed", "uint32")
FLOAT4_E2M1FN_X4 = DType("float4_e2m1fn_x4", "f4e2m1fn_x4", 2, "packed", "uint16")

DTYPES: tuple[DType, ...] = tuple(value for value in list(globals().values()) if isinstance(value, DType))
_BY_NAME = {spelling: dtype for dtype in DTYPES for spelling in (dtype.name, dtype.short)}


def dtype_named(name: str) -> DType:
    """The dtype with this long or short name."""
    try:
        return _BY_NAME[name]
    except KeyError:
        raise ValueError(f"unknown dtype {name!r}; NKI has {', '.join(d.name for d in DTYPES)}") from None


def as_dtype(value: object) -> DType:
    """The dtype that a name, a NumPy type or a torch dtype stands for."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str):
        return dtype_named(value)
    if type(value).__module__ == "torch":
        return dtype_named(str(value).removeprefix("torch."))
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return dtype_named(np.dtype(value).name)
    raise TypeError(f"{value!r} is not a dtype; use one of nki.language, such as nl.float32")
