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
    """A new tile in which each element of `x` is zero with the probability `rate`. The others are not scaled."""
    result = temporary_like(require_tensor(x, "dropout: x"), x.dtype)
    randomness.dropout(result, x, rate)
    return to_dtype(result, dtype)


def rand(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """A new tile of uniform random values in [0, 1)."""
    result, bits = ndarray(shape, dtype, buffer, name), ndarray(shape, uint32)
    precision = _MANTISSA_BITS.get(result.dtype, 23) + 1  # With more bits, a value could round up to 1.
    randomness.rng(bits)
    tensor_scalar(bits, bits, ops.right_shift, 32 - precision)
    tensor_scalar(result, bits, ops.multiply, 2.0**-precision)
    return result


def random_seed(seed: NkiTensor) -> None:
    """Seed the generator of `rand` and `dropout` from a 1x1 tile."""
    randomness.set_rng_seed(seed)
