"""The views of a plain run. They are described once, and made anew over the memory of each run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.backends.machine.fast_path.host_buffers import ARENA, Homes, has_dense_rows
from nki_compiler.backends.memory import Array
from nki_compiler.backends.memory.spaces import pattern_of
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access, Form

Recipe: TypeAlias = tuple[tuple[int, ...], np.dtype[Any], int, int, tuple[int, ...]]
"""Shape, dtype, block, offset and strides."""


@dataclass(frozen=True, eq=False, slots=True)
class Layout:
    """The view of an access. On chip, its first stride and `partition` are yet to be multiplied by its tile's pitch."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    partition: int


@lru_cache(maxsize=4096)
def layout_of(access: Access, whole_rows: bool = False) -> Layout:
    """With `whole_rows`, each dense row is one opaque element."""
    shape, dtype, strides, _ = pattern_of(access)
    if access.on_chip and strides:
        strides = (strides[0] // PARTITION_PITCH, *strides[1:])
    if whole_rows:
        shape, dtype, strides = shape[:1], np.dtype((np.void, access.free_size * access.dtype.size)), strides[:1]
    return Layout(shape, dtype, strides, access.partition)


def moves_whole_rows(form: Form) -> bool:
    """Whether a form only copies dense rows between HBM and SBUF. NumPy is twice as quick at that with one dim."""
    if form.kind != "dma_copy" or form.options["dst_rmw_op"] or len(form.accesses) != 2:
        return False
    dst, src = form.accesses
    alike = dst.dtype is src.dtype and dst.partitions == src.partitions > 1 and dst.on_chip != src.on_chip
    distinct = alike and abs(dst.dims[0][0]) >= (1 if dst.on_chip else dst.free_size)
    return distinct and has_dense_rows(dst) and has_dense_rows(src)


class Views:
    """The distinct views that one core's calls take, numbered from `first_slot`."""

    def __init__(self, tensors: Sequence[Tensor], homes: Homes, first_slot: int) -> None:
        self._homes, self._first_slot = homes, first_slot
        self._recipes: list[Recipe] = []
        self._slots: dict[object, int] = {}
        self._origins = [(tensor.address, -tensor.address, 0) for tensor in tensors]
        """For each tensor: its block, the offset that address 0 of partition 0 would have in that, and its pitch."""
        for number, (block, start, pitch, _, _, partition, address) in homes.of.items():
            self._origins[number] = block, start - partition * pitch - address, pitch

    def recipe(self, layout: Layout, address: int, tensor: int) -> Recipe:
        block, origin, pitch = self._origins[tensor]
        strides = (layout.strides[0] * pitch, *layout.strides[1:]) if pitch and layout.strides else layout.strides
        return layout.shape, layout.dtype, block, origin + layout.partition * pitch + address, strides

    def slot(self, layout: Layout, address: int, tensor: int) -> int:
        block, origin, pitch = self._origins[tensor]
        key = (layout, block, origin + address, pitch)
        return self._slots.get(key) or self._add(key, self.recipe(layout, address, tensor))

    def room(self, number: int, shape: tuple[int, int]) -> int:
        """The slot of a float32 matrix that belongs to no tile: the same one for the same arguments."""
        if (number, shape) not in self._slots:
            dtype = np.dtype(np.float32)
            row = shape[1] * dtype.itemsize
            self._add(
                (number, shape), (shape, dtype, ARENA, self._homes.reserve(shape[0] * row), (row, dtype.itemsize))
            )
        return self._slots[number, shape]

    def _add(self, key: object, recipe: Recipe) -> int:
        slot = self._slots[key] = self._first_slot + len(self._recipes)
        self._recipes.append(recipe)
        return slot

    def over(self, blocks: Mapping[int, Array]) -> list[Array]:
        new = np.ndarray
        return [new(shape, dtype, blocks[block], at, strides) for shape, dtype, block, at, strides in self._recipes]
