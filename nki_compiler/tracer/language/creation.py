"""Functions that create tensors with given contents."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from nki_compiler.dialects.attributes import ContentsAttr
from nki_compiler.target.dtypes import DType, as_dtype
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.isa.elementwise import memset
from nki_compiler.tracer.isa.transfers import dma_copy
from nki_compiler.tracer.language.dtypes import uint8
from nki_compiler.tracer.language.memory import ndarray, private_hbm, sbuf, shared_hbm
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.enums import MemoryRegion
from nki_compiler.tracer.values.integers import as_int
from nki_compiler.tracer.views.view import require_tensor


def full(shape: Sequence[int], fill_value: float, dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """Return a new tile filled with `fill_value`, by `nisa.memset`.

    - Engines: Vector.
    - Memories: `buffer` is SBUF (default) or PSUM.
    - Dtypes: any dtype of up to 32 bits. An integer tile needs an integral value, and a packed tile needs 0.
    """
    tile = ndarray(shape, dtype, buffer, name)
    memset(tile, fill_value)
    return tile


def zeros(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """Return a new tile of zeros, by `nisa.memset`.

    - Engines: Vector.
    - Memories: `buffer` is SBUF (default) or PSUM.
    - Dtypes: any dtype of up to 32 bits.
    """
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Sequence[int], dtype: str, buffer: MemoryRegion = sbuf, name: str = "") -> NkiTensor:
    """Return a new tile of ones, by `nisa.memset`.

    - Engines: Vector.
    - Memories: `buffer` is SBUF (default) or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits.
    """
    return full(shape, 1, dtype, buffer, name)


def zeros_like(x: NkiTensor, dtype: str | None = None, buffer: MemoryRegion | None = None, name: str = "") -> NkiTensor:
    """Return a new tile of zeros with the shape of `x`, by `nisa.memset`.

    - Engines: Vector.
    - Memories: `buffer` is SBUF (default) or PSUM.
    - Dtypes: any dtype of up to 32 bits. The result has `dtype`, by default that of `x`.
    """
    return zeros(require_tensor(x, "zeros_like: x").shape, dtype or x.dtype, buffer or sbuf, name)


def shared_constant(constant: np.ndarray[Any, Any] | str | os.PathLike[str]) -> NkiTensor:
    """Embed an array, or the contents of a `.npy` file, in the program, and return it as a tensor.

    - Engines: none. The data is in place when the kernel starts.
    - Memories: the result is in shared HBM.
    - Dtypes: the array's own, which must be an NKI dtype.
    """
    is_path = isinstance(constant, str | os.PathLike)
    array = np.load(constant, allow_pickle=False) if is_path else np.asarray(constant)  # type: ignore[arg-type]
    return _constant(array, as_dtype(array.dtype), shared_hbm)


def _constant(array: np.ndarray[Any, Any], dtype: DType, buffer: MemoryRegion) -> NkiTensor:
    tensor = ndarray(array.shape, dtype.name, buffer)
    tensor.storage.ops.set(tensor.storage.value, "contents", ContentsAttr.of(array.astype(dtype.numpy).tobytes()))
    return tensor


def shared_identity_matrix(n: int, dtype: str = uint8, dst: NkiTensor | None = None) -> NkiTensor:
    """Load the n x n identity matrix from an embedded constant into `dst`, or into a new tile.

    - Engines: DMA.
    - Memories: the result is in SBUF.
    - Dtypes: that of `dst` if it is given, and otherwise `dtype`.
    """
    n = as_int(n, "shared_identity_matrix: n")
    tile = ndarray((n, n), dtype) if dst is None else require_tensor(dst, "shared_identity_matrix: dst")
    recorder = current_recorder()
    identity = recorder.identity_matrices.get((n, tile.dtype))
    if identity is None:
        # It is in private HBM because shared tensors are matched by order, and the other core may not create this one.
        identity = _constant(np.eye(n, dtype=np.float32), tile.access.dtype, private_hbm)
        if not recorder.loops:
            recorder.identity_matrices[n, tile.dtype] = identity
    dma_copy(tile, identity)
    return tile
