"""Reductions, normalisations, matrix products and random tiles, each into a new tile."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nki_compiler.target.devices import Ability
from nki_compiler.tracer.enums import MemoryRegion
from nki_compiler.tracer.isa import randomness
from nki_compiler.tracer.isa.activations import activation
from nki_compiler.tracer.isa.elementwise import reciprocal, tensor_scalar, tensor_tensor
from nki_compiler.tracer.isa.gathers import nc_n_gather
from nki_compiler.tracer.isa.matmul import nc_matmul, nc_transpose
from nki_compiler.tracer.isa.reductions import axes_of, tensor_partition_reduce, tensor_reduce
from nki_compiler.tracer.language import ops
from nki_compiler.tracer.language.arithmetic import scratch
from nki_compiler.tracer.language.dtypes import float32, uint32
from nki_compiler.tracer.language.memory import ndarray, psum, sbuf
from nki_compiler.tracer.language.movement import broadcast_to, converted, copied
from nki_compiler.tracer.operators import Op
from nki_compiler.tracer.recorder import current_device
from nki_compiler.tracer.tensor import NkiTensor, tensor_argument

Axes = int | Sequence[int]

_MANTISSA_BITS = {"float16": 10, "tfloat32": 10, "bfloat16": 7, "float8_e4m3": 3, "float8_e4m3fn": 3, "float8_e5m2": 2}


def _reduce(op: Op, x: NkiTensor, axis: Axes, dtype: str | None, keepdims: bool) -> NkiTensor:
    axes = axes_of(tensor_argument(x, "x"), axis)
    shape = [1 if dim in axes and dim else n for dim, n in enumerate(x.shape) if keepdims or dim not in axes or not dim]
    result = ndarray(shape if len(shape) > 1 else [*shape, 1], dtype or x.dtype)
    tensor_reduce(result, op, x, axes, keepdims=keepdims)
    return result


def _count(x: NkiTensor, axis: Axes) -> int:
    return math.prod(n for dim, n in enumerate(x.shape) if dim in axes_of(x, axis))


def _combine(dst: NkiTensor, x: NkiTensor, op: Op, kept: NkiTensor) -> None:
    """`dst = x op kept`, where `kept` is a float32 reduction of `x` that kept its dims."""
    if kept.access.free_size == 1:
        tensor_scalar(dst, x, op, kept)
        return
    for dim, count in enumerate(x.shape):
        if kept.shape[dim] != count:
            kept = kept.broadcast(dim, count)
    tensor_tensor(dst, x, kept, op)


def sum(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The sum over the last free dims."""
    return _reduce(ops.add, x, axis, dtype, keepdims)


def prod(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The product over the last free dims."""
    return _reduce(ops.multiply, x, axis, dtype, keepdims)


def max(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The maximum over the last free dims."""
    return _reduce(ops.maximum, x, axis, dtype, keepdims)


def min(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The minimum over the last free dims."""
    return _reduce(ops.minimum, x, axis, dtype, keepdims)


def all(x: NkiTensor, axis: Axes, dtype: str | None = None) -> NkiTensor:
    """1 where no element along the last free dims is zero, else 0."""
    nonzero = ops.not_equal(tensor_argument(x, "all: x"), 0)
    result = _reduce(ops.minimum, nonzero, axis, dtype, False)
    result.storage.is_condition = True
    return result


def mean(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The mean over the last free dims or, with `axis=0`, over the partitions."""
    if axes_of(tensor_argument(x, "mean: x"), axis) == (0,):
        result = ndarray((1, *x.shape[1:]), dtype or x.dtype)
        tensor_partition_reduce(result, ops.average, copied(x) if x.buffer is psum else x)
        return result
    return ops.multiply(sum(x, axis, float32, keepdims), 1 / _count(x, axis), dtype or x.dtype)


def var(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The population variance over the last free dims, which are always kept with size 1."""
    centred = scratch(tensor_argument(x, "var: x"))
    _combine(centred, x, ops.subtract, mean(x, axis, float32, keepdims=True))
    activation(centred, ops.square, centred)
    return ops.multiply(sum(centred, axis, keepdims=True), 1 / _count(x, axis), dtype or x.dtype)


def softmax(x: NkiTensor, axis: Axes = -1, dtype: str | None = None) -> NkiTensor:
    """`exp(x) / sum(exp(x))` over the last free dims, computed in float32 from `x` less its maximum."""
    weights = scratch(tensor_argument(x, "softmax: x"))
    _combine(weights, x, ops.subtract, max(x, axis, float32, keepdims=True))
    activation(weights, ops.exp, weights)
    total, result = sum(weights, axis, keepdims=True), scratch(x, dtype or x.dtype)
    reciprocal(total, total)
    _combine(result, weights, ops.multiply, total)
    return result


def rms_norm(
    x: NkiTensor,
    w: NkiTensor,
    axis: Axes,
    n: int,
    epsilon: float = 1e-06,
    dtype: str | None = None,
    compute_dtype: str | None = None,
) -> NkiTensor:
    """`x / sqrt(sum(x * x) / n + epsilon) * w`, with the sum over the last free dims."""
    work = scratch(tensor_argument(x, "rms_norm: x"), compute_dtype or float32)
    activation(work, ops.square, x)
    scale = sum(work, axis, float32, keepdims=True)
    tensor_scalar(scale, scale, ops.multiply, 1 / n, op1=ops.add, operand1=epsilon)
    activation(scale, ops.rsqrt, scale)
    _combine(work, x, ops.multiply, scale)
    weights = w if tensor_argument(w, "rms_norm: w").access.size == x.access.size else broadcast_to(w, x.shape)
    return ops.multiply(work, weights, dtype or x.dtype)


def transpose(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Turn an SBUF tile (P, F) into a new PSUM tile (F, P)."""
    access = tensor_argument(x, "transpose: x").access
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
    """`x @ y` in a new float32 PSUM tile. `transpose_x=True` takes `x` as (K, M), which saves a transpose."""
    x, y = tensor_argument(x, "matmul: x"), tensor_argument(y, "matmul: y")
    stationary = x if transpose_x else copied(transpose(x), x.dtype)
    result = ndarray((stationary.access.free_size, y.access.free_size), float32, psum)
    nc_matmul(result, stationary, y)
    return result


def gather_flattened(data: NkiTensor, indices: NkiTensor, axis: int = 0, dtype: str | None = None) -> NkiTensor:
    """`result[p, j] = data[p].flat[indices[p, j]]`"""
    if axis != 0:
        raise ValueError(f"gather_flattened works within each partition, so axis must be 0, not {axis}")
    data, indices = tensor_argument(data, "data"), tensor_argument(indices, "indices")
    result = scratch(indices, data.dtype)
    nc_n_gather(result, data, indices)
    return converted(result, dtype)


def dropout(x: NkiTensor, rate: NkiTensor | float, dtype: str | None = None) -> NkiTensor:
    """A new tile in which each element of `x` is zero with the probability `rate`. The others are not scaled."""
    result = scratch(tensor_argument(x, "dropout: x"), x.dtype)
    randomness.dropout(result, x, rate)
    return converted(result, dtype)


def rand(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """A new tile of uniform random values in [0, 1)."""
    result, bits = ndarray(shape, dtype, buffer, name), ndarray(shape, uint32)
    kept = _MANTISSA_BITS.get(result.dtype, 23) + 1  # more would let rounding reach 1
    randomness.rng(bits)
    tensor_scalar(bits, bits, ops.right_shift, 32 - kept)
    tensor_scalar(result, bits, ops.multiply, 2.0**-kept)
    return result


def random_seed(seed: NkiTensor) -> None:
    """Seed the generator of `rand` and `dropout` from a 1x1 tile."""
    randomness.set_rng_seed(seed)
