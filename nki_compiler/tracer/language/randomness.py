"""Functions that use the random number generator."""

from __future__ import annotations

from collections.abc import Sequence

from nki_compiler.tracer.isa import randomness
from nki_compiler.tracer.isa.elementwise import tensor_scalar
from nki_compiler.tracer.language import ops
from nki_compiler.tracer.language.arithmetic import temporary_like
from nki_compiler.tracer.language.dtypes import uint32
from nki_compiler.tracer.language.memory import ndarray, sbuf
from nki_compiler.tracer.language.movement import to_dtype
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.enums import MemoryRegion
from nki_compiler.tracer.views.view import require_tensor

_MANTISSA_BITS = {"float16": 10, "tfloat32": 10, "bfloat16": 7, "float8_e4m3": 3, "float8_e4m3fn": 3, "float8_e5m2": 2}


def dropout(x: NkiTensor, rate: NkiTensor | float, dtype: str | None = None) -> NkiTensor:
    """Return a copy of `x` in which each element is zero with probability `rate`.

    `rate` is a constant or a (P, 1) tile. The remaining elements are not rescaled.

    - Engines: Vector.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The result has `dtype`, by default that of `x`.
    """
    result = temporary_like(require_tensor(x, "dropout: x"), x.dtype)
    randomness.dropout(result, x, rate)
    return to_dtype(result, dtype)


def rand(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """Return a new tile of uniform random values in [0, 1).

    - Engines: Vector.
    - Memories: `buffer` is SBUF (default) or PSUM.
    - Dtypes: a float dtype.
    """
    result, bits = ndarray(shape, dtype, buffer, name), ndarray(shape, uint32)
    precision = _MANTISSA_BITS.get(result.dtype, 23) + 1  # With more bits, a value could round up to 1.
    randomness.rng(bits)
    tensor_scalar(bits, bits, ops.right_shift, 32 - precision)
    tensor_scalar(result, bits, ops.multiply, 2.0**-precision)
    return result


def random_seed(seed: NkiTensor) -> None:
    """Seed the generator of `rand` and `dropout` from the 1x1 tile `seed`.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: uint32, int32 or float32.
    """
    randomness.set_rng_seed(seed)
