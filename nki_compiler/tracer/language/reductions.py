"""Reductions and normalizations, each of which computes a new tile."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.isa.activations import activation
from nki_compiler.tracer.isa.elementwise import reciprocal, tensor_scalar, tensor_tensor
from nki_compiler.tracer.isa.reductions import normalize_axes, tensor_partition_reduce, tensor_reduce
from nki_compiler.tracer.language import ops
from nki_compiler.tracer.language.arithmetic import temporary_like
from nki_compiler.tracer.language.dtypes import float32
from nki_compiler.tracer.language.memory import ndarray, psum
from nki_compiler.tracer.language.movement import broadcast_to, copy_to_sbuf
from nki_compiler.tracer.language.ops import Op
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.views.view import require_tensor

Axes = int | Sequence[int]


def _reduce(op: Op, x: NkiTensor, axis: Axes, dtype: str | None, keepdims: bool) -> NkiTensor:
    axes = normalize_axes(require_tensor(x, "x"), axis)
    shape = [1 if dim in axes and dim else n for dim, n in enumerate(x.shape) if keepdims or dim not in axes or not dim]
    result = ndarray(shape if len(shape) > 1 else [*shape, 1], dtype or x.dtype)
    tensor_reduce(result, op, x, axes, keepdims=keepdims)
    return result


def _count(x: NkiTensor, axis: Axes) -> int:
    return math.prod(n for dim, n in enumerate(x.shape) if dim in normalize_axes(x, axis))


def _broadcast_apply(dst: NkiTensor, x: NkiTensor, op: Op, reduced: NkiTensor) -> None:
    """Compute `dst = x op reduced`, where `reduced` is a float32 reduction of `x` with `keepdims`."""
    if reduced.access.free_size == 1:
        tensor_scalar(dst, x, op, reduced)
        return
    for dim, count in enumerate(x.shape):
        if reduced.shape[dim] != count:
            reduced = reduced.broadcast(dim, count)
    tensor_tensor(dst, x, reduced, op)


def sum(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """Return the sum of `x` over `axis`, which must name its last free dims.

    - Engines: Vector.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    return _reduce(ops.add, x, axis, dtype, keepdims)


def prod(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """Return the product of `x` over `axis`, which must name its last free dims.

    - Engines: Vector.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    return _reduce(ops.multiply, x, axis, dtype, keepdims)


def max(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """Return the maximum of `x` over `axis`, which must name its last free dims.

    - Engines: Vector.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    return _reduce(ops.maximum, x, axis, dtype, keepdims)


def min(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """Return the minimum of `x` over `axis`, which must name its last free dims.

    - Engines: Vector.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    return _reduce(ops.minimum, x, axis, dtype, keepdims)


def all(x: NkiTensor, axis: Axes, dtype: str | None = None) -> NkiTensor:
    """Return 1 where every element of `x` along `axis` is nonzero, else 0. `axis` must name the last free dims.

    - Engines: Vector.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    nonzero = ops.not_equal(require_tensor(x, "all: x"), 0)
    result = _reduce(ops.minimum, nonzero, axis, dtype, False)
    result.storage.is_condition = True
    return result


def mean(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """Return the mean of `x` over `axis`, which names its last free dims, or is 0 for the partitions.

    - Engines: Vector, or GpSimd for `axis=0`.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    if normalize_axes(require_tensor(x, "mean: x"), axis) == (0,):
        result = ndarray((1, *x.shape[1:]), dtype or x.dtype)
        tensor_partition_reduce(result, ops.average, copy_to_sbuf(x) if x.buffer is psum else x)
        return result
    return ops.multiply(sum(x, axis, float32, keepdims), 1 / _count(x, axis), dtype or x.dtype)


def var(x: NkiTensor, axis: Axes, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """Return the population variance of `x` over `axis`, which must name its last free dims.

    The reduced dims are always kept with size 1, whatever `keepdims` is.

    - Engines: Vector and Scalar.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    centered = temporary_like(require_tensor(x, "var: x"))
    _broadcast_apply(centered, x, ops.subtract, mean(x, axis, float32, keepdims=True))
    activation(centered, ops.square, centered)
    return ops.multiply(sum(centered, axis, keepdims=True), 1 / _count(x, axis), dtype or x.dtype)


def softmax(x: NkiTensor, axis: Axes = -1, dtype: str | None = None) -> NkiTensor:
    """Return `exp(x) / sum(exp(x))` over `axis`, which must name the last free dims of `x`.

    The maximum is subtracted first, so large inputs do not overflow.

    - Engines: Vector and Scalar.
    - Memories: `x` is in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32. The result has `dtype`, by default that
      of `x`.
    """
    weights = temporary_like(require_tensor(x, "softmax: x"))
    _broadcast_apply(weights, x, ops.subtract, max(x, axis, float32, keepdims=True))
    activation(weights, ops.exp, weights)
    total, result = sum(weights, axis, keepdims=True), temporary_like(x, dtype or x.dtype)
    reciprocal(total, total)
    _broadcast_apply(result, weights, ops.multiply, total)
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
    """Return `x / sqrt(sum(x * x) / n + epsilon) * w`, summing over `axis`, which must name the last free dims.

    `w` is broadcast to the shape of `x`.

    - Engines: Vector and Scalar.
    - Memories: the inputs are in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The work tile has `compute_dtype`, by default float32. The
      result has `dtype`, by default that of `x`.
    """
    work = temporary_like(require_tensor(x, "rms_norm: x"), compute_dtype or float32)
    if x.access.free_size > 1:
        current_recorder().report("rms-norm-broadcast", f"nl.rms_norm: x has {x.access.free_size} elements a partition")
    activation(work, ops.square, x)
    scale = sum(work, axis, float32, keepdims=True)
    tensor_scalar(scale, scale, ops.multiply, 1 / n, op1=ops.add, operand1=epsilon)
    activation(scale, ops.rsqrt, scale)
    _broadcast_apply(work, x, ops.multiply, scale)
    weights = w if require_tensor(w, "rms_norm: w").access.size == x.access.size else broadcast_to(w, x.shape)
    return ops.multiply(work, weights, dtype or x.dtype)
