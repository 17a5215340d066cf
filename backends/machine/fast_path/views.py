"""The NumPy views of the fast path. They are described once, and created again over the memory of each run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.backends.machine.fast_path.host_buffers import ARENA, HostBuffers
from nki_compiler.backends.memory import Array
from nki_compiler.backends.memory.places import has_dense_rows
from nki_compiler.backends.memory.spaces import pattern_of
from nki_compiler.dialects.nki import DmaCopyOp
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access, Form

ViewSpec: TypeAlias = tuple[tuple[int, ...], np.dtype[Any], int, int, tuple[int, ...]]
"""The shape, dtype, base array, offset and strides of a view. It is a plain tuple because there are very many."""


@dataclass(frozen=True, eq=False, slots=True)
class Layout:
    """The layout of an access. On chip, the first stride and `partition` count partitions, not yet bytes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    partition: int


@lru_cache(maxsize=4096)
def layout_of(access: Access, whole_rows: bool = False) -> Layout:
    """The layout of an access. With `whole_rows`, each dense row is one opaque element."""
    shape, dtype, strides, _ = pattern_of(access)
    if access.on_chip and strides:
        strides = (strides[0] // PARTITION_PITCH, *strides[1:])
    if whole_rows:
        shape, dtype, strides = shape[:1], np.dtype((np.void, access.free_size * access.dtype.size)), strides[:1]
    return Layout(shape, dtype, strides, access.partition)


def copies_whole_rows(form: Form) -> bool:
    """Whether a form only copies dense rows between HBM and SBUF. NumPy does that twice as fast with one dim."""
    if not DmaCopyOp.matches(form) or form.options["dst_rmw_op"] or len(form.accesses) != 2:
        return False
    dst, src = form.accesses
    alike = dst.dtype is src.dtype and dst.partitions == src.partitions > 1 and dst.on_chip != src.on_chip
    distinct = alike and abs(dst.dims[0][0]) >= (1 if dst.on_chip else dst.free_size)
    return distinct and has_dense_rows(dst) and has_dense_rows(src)


class Views:
    """The distinct views that one core's calls take, numbered from `first_slot`."""

    def __init__(self, buffers: HostBuffers, first_slot: int) -> None:
        self._buffers, self._origins, self._first_slot = buffers, buffers.origins, first_slot
        self._specs: list[ViewSpec] = []
        self._slots: dict[object, int] = {}

    def spec(self, layout: Layout, address: int, tensor: int) -> ViewSpec:
        base, origin, pitch = self._origins[tensor]
        strides = (layout.strides[0] * pitch, *layout.strides[1:]) if pitch and layout.strides else layout.strides
        return layout.shape, layout.dtype, base, origin + layout.partition * pitch + address, strides

    def slot(self, layout: Layout, address: int, tensor: int) -> int:
        """The position of an operand's view in the argument table. Equal views share one position."""
        base, origin, pitch = self._origins[tensor]
        key = (layout, base, origin + address, pitch)
        return self._slots.get(key) or self._add(key, self.spec(layout, address, tensor))

    def scratch(self, number: int, shape: tuple[int, int]) -> int:
        """The slot of a float32 scratch matrix. The same arguments give the same matrix."""
        if (number, shape) not in self._slots:
            dtype = np.dtype(np.float32)
            row = shape[1] * dtype.itemsize
            self._add(
                (number, shape), (shape, dtype, ARENA, self._buffers.reserve(shape[0] * row), (row, dtype.itemsize))
            )
        return self._slots[number, shape]

    def _add(self, key: object, spec: ViewSpec) -> int:
        slot = self._slots[key] = self._first_slot + len(self._specs)
        self._specs.append(spec)
        return slot

    def over(self, bases: Mapping[int, Array]) -> list[Array]:
        """Create all the views over the base arrays of one run."""
        new = np.ndarray
        return [new(shape, dtype, bases[base], at, strides) for shape, dtype, base, at, strides in self._specs]
