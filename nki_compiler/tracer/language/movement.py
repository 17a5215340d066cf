"""Functions that fill, load, store and reshape tiles."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from nki_compiler.dialects.attributes import ContentsAttr
from nki_compiler.target.devices import QUADRANT
from nki_compiler.target.dtypes import DType, as_dtype
from nki_compiler.tracer.enums import MemoryRegion, engine
from nki_compiler.tracer.integers import as_dim, as_int, as_ints
from nki_compiler.tracer.isa.elementwise import memset, tensor_copy
from nki_compiler.tracer.isa.gathers import nc_stream_shuffle
from nki_compiler.tracer.isa.transfers import dma_copy, dma_transpose
from nki_compiler.tracer.language.dtypes import uint8
from nki_compiler.tracer.language.memory import ndarray, private_hbm, sbuf, shared_hbm
from nki_compiler.tracer.recorder import current
from nki_compiler.tracer.tensor import NkiTensor, tensor_argument


def full(shape: Sequence[int], fill_value: float, dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """A new tile that holds `fill_value`."""
    tile = ndarray(shape, dtype, buffer, name)
    memset(tile, fill_value)
    return tile


def zeros(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """A new tile of zeros."""
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """A new tile of ones."""
    return full(shape, 1, dtype, buffer, name)


def zeros_like(x: NkiTensor, dtype: str | None = None, buffer: MemoryRegion | None = None, name: str = "") -> NkiTensor:
    """A new tile of zeros with the shape of `x`, and by default its dtype, in SBUF."""
    return zeros(tensor_argument(x, "zeros_like: x").shape, dtype or x.dtype, buffer or sbuf, name)


def shared_constant(constant: np.ndarray[Any, Any] | str | os.PathLike[str]) -> NkiTensor:
    """A tensor in shared HBM that holds an array, or the contents of a `.npy` file, as part of the program."""
    is_path = isinstance(constant, str | os.PathLike)
    array = np.load(constant, allow_pickle=False) if is_path else np.asarray(constant)  # type: ignore[arg-type]
    return _constant(array, as_dtype(array.dtype), shared_hbm)


def _constant(array: np.ndarray[Any, Any], dtype: DType, buffer: MemoryRegion) -> NkiTensor:
    tensor = ndarray(array.shape, dtype.name, buffer)
    tensor.storage.op.properties["contents"] = ContentsAttr.of(array.astype(dtype.numpy).tobytes())
    return tensor


def shared_identity_matrix(n: int, dtype: str = uint8, dst: NkiTensor | None = None) -> NkiTensor:
    """The n x n identity matrix in SBUF: in `dst`, or else in a new tile."""
    n = as_int(n, "shared_identity_matrix: n")
    tile = ndarray((n, n), dtype) if dst is None else tensor_argument(dst, "shared_identity_matrix: dst")
    recorder = current()
    identity = recorder.identities.get((n, tile.dtype))
    if identity is None:
        # Private, because shared tensors are matched by their order, and the other core may not ask for this one.
        identity = _constant(np.eye(n, dtype=np.float32), tile.access.dtype, private_hbm)
        if not recorder.loop_depth:
            recorder.identities[n, tile.dtype] = identity
    dma_copy(tile, identity)
    return tile


def load(src: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Copy a tensor in HBM into a new tile in SBUF. A 1-D tensor becomes one column."""
    shape = tensor_argument(src, "load: src").shape
    tile = ndarray(shape + (1,) * (2 - len(shape)), dtype or src.dtype)
    dma_copy(tile, src)
    return tile


def store(dst: NkiTensor, value: NkiTensor) -> None:
    """Copy a tile in SBUF to a tensor in HBM."""
    dma_copy(tensor_argument(dst, "store: dst"), tensor_argument(value, "store: value"))


def load_transpose2d(src: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Copy a 2-D tensor in HBM into a new tile in SBUF, transposed."""
    if tensor_argument(src, "load_transpose2d: src").ndim != 2:
        raise ValueError(f"load_transpose2d takes a 2-D tensor, not {src.describe()}")
    tile = ndarray(src.shape[::-1], src.dtype)
    dma_transpose(tile, src)
    return converted(tile, dtype)


def write(dst: NkiTensor, value: NkiTensor | float) -> None:
    """`dst[...] = value`"""
    if not isinstance(value, NkiTensor):
        memset(dst, value)
    elif dst.access.on_chip and value.access.on_chip:
        tensor_copy(dst, value)
    else:
        dma_copy(dst, value)


def copied(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """`nl.copy`: a new tile in SBUF."""
    tile = ndarray(x.shape, dtype or x.dtype)
    tensor_copy(tile, x, engine.vector)
    return tile


def converted(x: NkiTensor, dtype: str | None) -> NkiTensor:
    """`x` itself if it has that dtype, and else a copy that has."""
    return x if dtype is None or as_dtype(dtype) is x.access.dtype else copied(x, dtype)


def expand_dims(x: NkiTensor, axis: int | Sequence[int]) -> NkiTensor:
    """A view with a dim of size 1 at each of these positions of the result."""
    axes = as_ints(axis, "axis")
    rank = tensor_argument(x, "expand_dims: x").ndim + len(axes)
    for dim in sorted(as_dim(dim, rank) for dim in axes):
        x = x.expand_dim(dim)
    return x


def broadcast_to(x: NkiTensor, shape: Sequence[int], dtype: str | None = None) -> NkiTensor:
    """A tile in which each dim of size 1, the partitions too, is repeated to fill `shape`; `x` if none need be."""
    shape, old = as_ints(shape, "shape"), tensor_argument(x, "broadcast_to: x").shape
    if len(shape) != len(old) or any(have not in (1, wanted) for have, wanted in zip(old, shape)):
        raise ValueError(f"cannot broadcast {x.describe()} to {shape}")
    if shape == old:
        return converted(x, dtype)
    for dim in range(x.access.on_chip, x.ndim):
        if old[dim] != shape[dim]:
            x = x.broadcast(dim, shape[dim])
    if not x.access.on_chip:
        return load(x, dtype)
    if old[0] == shape[0]:
        return copied(x, dtype)
    row, tile = copied(x, dtype), ndarray(shape, dtype or x.dtype)
    for first in range(0, shape[0], QUADRANT):
        nc_stream_shuffle(tile[first : first + QUADRANT], row, [0] * QUADRANT)
    return tile
