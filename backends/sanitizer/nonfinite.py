"""Tests for NaNs and infinities in arrays and operands of any dtype."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.semantics.casts import widening
from nki_compiler.backends.semantics.mx import unpack
from nki_compiler.target.dtypes import FLOAT8_E8M0FNU, FLOAT32, DType
from nki_compiler.target.forms import Form


def is_finite(array: Array) -> bool:
    """Whether an array holds no NaN and no infinity. It makes no copy, and converts only two elements.

    Read as integers, the bits of those values are the largest of their sign.
    """
    if array.dtype.kind in "iub" or not array.size:
        return True
    largest = (np.array(array.view(f"{kind}{array.itemsize}").max()) for kind in "iu")
    return all(np.isfinite(bits.view(array.dtype).astype(np.float32)) for bits in largest)


def is_narrow(dtype: DType) -> bool:
    """Whether a cast from float32 to this type can overflow. Scales are computed as bits, and never cast."""
    return dtype.kind == "float" and dtype not in (FLOAT32, FLOAT8_E8M0FNU)


def as_floats(form: Form, operand: int, values: Array) -> Array:
    """An operand's values as a (P, F) float32 array. A packed element gives its largest magnitude."""
    access = form.accesses[operand]
    rows = values.reshape(access.partitions, access.free_size)
    if access.dtype.kind == "packed":
        return np.asarray(np.abs(unpack(rows, access.dtype)).max(axis=-1))
    is_scale = form.roles[operand].endswith("_scale")
    return widening(FLOAT8_E8M0FNU if is_scale else access.dtype)(rows)
