"""Microscaling formats. Each element packs four values, and a block of 8 partitions by 1 element shares a scale."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nki_compiler.backends.semantics.casts import narrowing, widening
from nki_compiler.backends.semantics.matmul import product, psum_writer
from nki_compiler.backends.semantics.operands import Builder, Function, Views, cast_reader, cast_writer, reader
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.backends.semantics.systolic import EXACT_MATMULS, systolic_product
from nki_compiler.target import dtypes
from nki_compiler.target.devices import MX_LANES, QUADRANT
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Form

BLOCK_ROWS = 8

_ELEMENTS = {dtypes.FLOAT8_E4M3FN_X4: (dtypes.FLOAT8_E4M3FN, 8), dtypes.FLOAT8_E5M2_X4: (dtypes.FLOAT8_E5M2, 15)}
"""The type of one packed value, and its largest exponent."""
_FLOAT4_MAGNITUDES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
_FLOAT4 = np.concatenate([_FLOAT4_MAGNITUDES, -_FLOAT4_MAGNITUDES])


def scale_rows(partitions: int) -> Array:
    """The row of the scale tile for each block of 8 data rows. Scales stay in their data's quadrant."""
    return np.array([QUADRANT * (block // 4) + block % 4 for block in range(partitions // BLOCK_ROWS)])


def unpack(rows: Array, dtype: DType) -> Array:
    """Unpack (P, F) elements to (P, F, 4) float32 values. The first value is in the lowest bits."""
    fields = rows[..., None] >> (2 * dtype.size * np.arange(MX_LANES, dtype=rows.dtype))
    if dtype is dtypes.FLOAT4_E2M1FN_X4:
        return np.asarray(_FLOAT4[fields & 0xF])
    return widening(_ELEMENTS[dtype][0])(fields.astype(np.uint8))


def _dequantized(form: Form, role: str) -> Callable[[Views, type], Array]:
    """A function that reads an operand as scaled (P, 4, F) values of a NumPy type."""
    access, data, scales = form[role], cast_reader(form, role), cast_reader(form, f"{role}_scale")
    rows, powers = scale_rows(access.partitions).repeat(BLOCK_ROWS), widening(dtypes.FLOAT8_E8M0FNU)

    def read(views: Views, precision: type) -> Array:
        values = np.multiply(unpack(data(views), access.dtype), powers(scales(views)[rows])[..., None], dtype=precision)
        return np.ascontiguousarray(values.transpose(0, 2, 1))

    return read


def nc_matmul_mx(form: Form) -> Function:
    readers, write_psum = [_dequantized(form, role) for role in ("stationary", "moving")], psum_writer(form)
    depth = MX_LANES * form["moving"].partitions

    def run(state: CoreState, *views: Array) -> None:
        if EXACT_MATMULS.get():  # A scaled value can lie outside the range of float32.
            result = systolic_product(*(read(views, np.float64) for read in readers))
        else:
            result = product(*(read(views, np.float32).reshape(depth, -1) for read in readers))
        write_psum(views[0], result)

    return run


def quantize_mx(form: Form) -> Function:
    """The scale puts a block's maximum one binade below the top of the element type, so rounding cannot overflow."""
    read, write, partitions = reader(form, "src"), cast_writer(form), form["src"].partitions
    element, largest_exponent = _ELEMENTS[form["dst"].dtype]
    narrow, rows, scale_index = narrowing(element), scale_rows(partitions), form.roles.index("dst_scale")

    def run(state: CoreState, *views: Array) -> None:
        blocks = read(views).reshape(partitions // BLOCK_ROWS, BLOCK_ROWS, -1, MX_LANES)
        largest = np.abs(blocks).max(axis=1, keepdims=True).max(axis=3, keepdims=True)
        biased = np.maximum(((largest.view(np.int32) >> 23) & 0xFF) - (largest_exponent - 1), 0)
        write(views, narrow(np.ldexp(blocks, 127 - biased)).view("<u4"))
        scales = views[scale_index].view(np.uint8)
        scales[rows] = biased.reshape(len(rows), *scales.shape[1:])

    return run


SEMANTICS: dict[str, Builder] = {"nc_matmul_mx": nc_matmul_mx, "quantize_mx": quantize_mx}
