"""Functions that load, store, copy, broadcast and gather tiles."""

from __future__ import annotations

from collections.abc import Sequence

from nki_compiler.target.devices import QUADRANT
from nki_compiler.target.dtypes import as_dtype
from nki_compiler.tracer.isa.elementwise import tensor_copy
from nki_compiler.tracer.isa.gathers import nc_n_gather, nc_stream_shuffle
from nki_compiler.tracer.isa.transfers import dma_copy, dma_transpose
from nki_compiler.tracer.language.memory import ndarray
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.enums import engine
from nki_compiler.tracer.values.integers import as_dim, as_ints
from nki_compiler.tracer.views.view import require_tensor


def load(src: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Copy a tensor into a new tile, by `nisa.dma_copy`. A 1-D tensor becomes one column.

    - Engines: DMA.
    - Memories: `src` is in HBM or SBUF. The result is in SBUF.
    - Dtypes: any. Converting to `dtype` goes through float32, and takes any unpacked dtype of up to 32 bits.
    """
    shape = require_tensor(src, "load: src").shape
    tile = ndarray(shape + (1,) * (2 - len(shape)), dtype or src.dtype)
    dma_copy(tile, src)
    return tile


def store(dst: NkiTensor, value: NkiTensor) -> None:
    """Copy the tile `value` to `dst`, by `nisa.dma_copy`. Both have the same number of elements.

    - Engines: DMA.
    - Memories: usually from SBUF to HBM, though either side can be in either. Copy a PSUM tile to SBUF first.
    - Dtypes: any, if both are the same. Converting goes through float32, and takes any unpacked dtype of up to 32 bits.
    """
    dma_copy(require_tensor(dst, "store: dst"), require_tensor(value, "store: value"))


def load_transpose2d(src: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Copy the transpose of a 2-D tensor into a new tile, by `nisa.dma_transpose`.

    - Engines: DMA, and Vector to convert to `dtype`.
    - Memories: `src` is in HBM or SBUF. The result is in SBUF.
    - Dtypes: the result has `dtype`, by default that of `src`.
    """
    if require_tensor(src, "load_transpose2d: src").ndim != 2:
        raise ValueError(f"load_transpose2d takes a 2-D tensor, not {src.describe()}")
    tile = ndarray(src.shape[::-1], src.dtype)
    dma_transpose(tile, src)
    return to_dtype(tile, dtype)


def copy_to_sbuf(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """Implement `nl.copy`, which copies a tile into a new one in SBUF."""
    tile = ndarray(x.shape, dtype or x.dtype)
    tensor_copy(tile, x, engine.vector)
    return tile


def to_dtype(x: NkiTensor, dtype: str | None) -> NkiTensor:
    """Return `x` itself if it has this dtype, and otherwise a converted copy."""
    return x if dtype is None or as_dtype(dtype) is x.access.dtype else copy_to_sbuf(x, dtype)


def expand_dims(x: NkiTensor, axis: int | Sequence[int]) -> NkiTensor:
    """Return a view of `x` with a new dim of size 1 at each position in `axis`. It emits no instruction.

    The positions count the dims of the result. On chip, no dim can be inserted before the partition dim.
    """
    axes = as_ints(axis, "axis")
    rank = require_tensor(x, "expand_dims: x").ndim + len(axes)
    for dim in sorted(as_dim(dim, rank) for dim in axes):
        x = x.expand_dim(dim)
    return x


def broadcast_to(x: NkiTensor, shape: Sequence[int], dtype: str | None = None) -> NkiTensor:
    """Return a tile of `shape`, which has the rank of `x`, by repeating each dim of size 1.

    That includes the partition dim. If neither the shape nor the dtype changes, the result is `x` itself.

    - Engines: Vector, or DMA if `x` is in HBM.
    - Memories: `x` is in any memory. A new tile is in SBUF.
    - Dtypes: any dtype of up to 32 bits. The result has `dtype`, by default that of `x`.
    """
    shape, old = as_ints(shape, "shape"), require_tensor(x, "broadcast_to: x").shape
    if len(shape) != len(old) or any(have not in (1, wanted) for have, wanted in zip(old, shape)):
        raise ValueError(f"cannot broadcast {x.describe()} to {shape}")
    if shape == old:
        return to_dtype(x, dtype)
    for dim in range(x.access.on_chip, x.ndim):
        if old[dim] != shape[dim]:
            x = x.broadcast(dim, shape[dim])
    if not x.access.on_chip:
        return load(x, dtype)
    if old[0] == shape[0]:
        return copy_to_sbuf(x, dtype)
    row, tile = copy_to_sbuf(x, dtype), ndarray(shape, dtype or x.dtype)
    for first in range(0, shape[0], QUADRANT):
        nc_stream_shuffle(tile[first : first + QUADRANT], row, [0] * QUADRANT)
    return tile


def gather_flattened(data: NkiTensor, indices: NkiTensor, axis: int = 0, dtype: str | None = None) -> NkiTensor:
    """Return a new tile with `result[p, j] = data[p].flat[indices[p, j]]`. `axis` must be 0.

    - Engines: GpSimd, and Vector to convert to `dtype`.
    - Memories: SBUF.
    - Dtypes: `indices` is uint32, and `data` has any dtype of up to 32 bits. The result has `dtype`, by default that of
      `data`.
    """
    if axis != 0:
        raise ValueError(f"gather_flattened works within each partition, so axis must be 0, not {axis}")
    data, indices = require_tensor(data, "data"), require_tensor(indices, "indices")
    result = ndarray(indices.shape, data.dtype)
    nc_n_gather(result, data, indices)
    return to_dtype(result, dtype)
