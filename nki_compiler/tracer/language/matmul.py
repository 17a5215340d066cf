"""Matrix multiplication and transposition on the Tensor engine."""

from __future__ import annotations

from nki_compiler.target.devices import Ability
from nki_compiler.tracer.context.recorder import current_device, current_recorder
from nki_compiler.tracer.isa.matmul import nc_matmul, nc_transpose
from nki_compiler.tracer.language.dtypes import bfloat16, float32, tfloat32
from nki_compiler.tracer.language.memory import ndarray, psum, sbuf
from nki_compiler.tracer.language.movement import copy_to_sbuf, load
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.views.view import require_tensor


def transpose(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Return the transpose of a (P, F) tile of up to 128 x 128, as a new (F, P) tile.

    - Engines: Tensor, and Vector to convert to `dtype`.
    - Memories: `x` is in SBUF. The result is in PSUM.
    - Dtypes: any dtype of up to 32 bits. The result has `dtype`, by default that of `x`, or float32 on trn1.
    """
    access = require_tensor(x, "transpose: x").access
    widens = Ability.WIDENING_TRANSPOSE in current_device().abilities
    result = ndarray((access.free_size, access.partitions), float32 if widens else x.dtype, psum)
    nc_transpose(result, x)
    return _cast_in_psum(result, dtype)


def _cast_in_psum(x: NkiTensor, dtype: str | None) -> NkiTensor:
    if dtype is None or dtype == x.dtype:
        return x
    result = ndarray(x.shape, dtype, psum)
    result[...] = x
    return result


def matmul(x: NkiTensor, y: NkiTensor, transpose_x: bool = False) -> NkiTensor:
    """Return `x @ y` as a new tile, for `x` of shape (M, K) and `y` of shape (K, N).

    With `transpose_x=True`, `x` has shape (K, M), which saves a transpose. The size limits are those of
    `nisa.nc_matmul`. A call without `transpose_x=True` gets a warning, and so do inputs whose dtype the target cannot
    multiply into.

    - Engines: Tensor, and Vector to copy the transposed `x`.
    - Memories: the inputs are in SBUF. The result is in PSUM.
    - Dtypes: both inputs are float32 or tfloat32, or both are among bfloat16, float16 and the float8 dtypes. The result
      is float32.
    """
    x, y = require_tensor(x, "matmul: x"), require_tensor(y, "matmul: y")
    _warn_of_vendor_limits(x, transpose_x)
    stationary = x if transpose_x else copy_to_sbuf(transpose(_in_sbuf(x)), x.dtype)
    result = ndarray((stationary.access.free_size, y.access.free_size), float32, psum)
    nc_matmul(result, stationary, y)
    return result


def _in_sbuf(x: NkiTensor) -> NkiTensor:
    """Report an `x` outside SBUF under its own name, which the transpose would hide, and continue with a copy."""
    if x.buffer is sbuf:
        return x
    memory, function, copy = ("PSUM", "copy", copy_to_sbuf) if x.buffer is psum else ("HBM", "load", load)
    message = f"nl.matmul: x is in {memory}, but must be in SBUF"
    current_recorder().report("operand-memory", message, f"copy it to SBUF first, with `nl.{function}`")
    return copy(x)


def _warn_of_vendor_limits(x: NkiTensor, transpose_x: bool) -> None:
    recorder = current_recorder()
    if not transpose_x:
        recorder.report("matmul-untransposed", "nl.matmul is called without `transpose_x=True`")
    products = (float32, bfloat16) if Ability.BFLOAT16_PRODUCT in recorder.device.abilities else (float32,)
    if x.access.dtype.kind == "float" and x.dtype not in (*products, tfloat32):
        message = f"nl.matmul: x is {x.dtype}, and {recorder.device} has no matmul into that dtype"
        recorder.report("matmul-narrow-result", message)
