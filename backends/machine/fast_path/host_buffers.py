"""Assigns each tile a host buffer for the fast path, so that NumPy finds it contiguous and in the host's cache.

| a tile that is                                           | is stored                                             |
|----------------------------------------------------------|-------------------------------------------------------|
| placed with `address=`                                   | at that address, in one image of its memory           |
| only ever a copy of part of a tensor that nothing writes | in that tensor itself, and the DMA is skipped         |
| fully overwritten first, and used in one basic block     | in the most recently freed slab of its size           |
| anything else                                            | in a slab shared by the tiles of its address and size |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import chain
from typing import TypeAlias

import numpy as np

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Array, Hbm, OnChipSpace, Space
from nki_compiler.backends.memory.places import dense_rectangle, has_dense_rows
from nki_compiler.backends.memory.spaces import CACHE_LINE, zero_bytes
from nki_compiler.dialects.nki import DmaCopyOp
from nki_compiler.dialects.traits import OverwritesDestination
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import Form

ARENA = -1
"""The key of the base array that holds all slabs. Every other base array is an HBM tensor, keyed by its address."""

_LONG_ROW = 512
"""The bytes from which a strided row is faster to read in place than to copy first."""
_FEW_READS = 2
"""The most reads of a tile for which that holds."""


Origin: TypeAlias = tuple[int, int, int]
"""Where a tensor is stored: its base array, the offset in it of address 0 of partition 0, and its pitch (0 in HBM)."""


class HostBuffers:
    """The host buffers of one core's tiles. `written` holds the addresses of the HBM tensors that any core writes."""

    def __init__(self, core: MergedCore, written: Collection[int]) -> None:
        self.origins: list[Origin] = [(tensor.address, -tensor.address, 0) for tensor in core.tensors]
        """The origin of each tensor, by its position in the core's table."""
        self.forwarded: set[int] = set()
        """The positions of the DMAs that need not run."""
        self.arena_bytes = 0
        self._core, self._written = core, written
        self._image_widths: dict[str, int] = {}
        self._source_pitches = {form: _source_pitch(form) for form in core.distinct_forms}
        self._assign(self._images())

    def reserve(self, size: int) -> int:
        """Allocate `size` bytes in the arena and return their offset."""
        start = self.arena_bytes
        self.arena_bytes += -(-size // CACHE_LINE) * CACHE_LINE
        return start

    def space_of(self, number: int, bases: Mapping[int, Array]) -> OnChipSpace:
        """The memory of a tile, given the base arrays of one run."""
        tile, (base, origin, pitch) = self._core.tensors[number], self.origins[number]
        if tile.role == "pinned":
            return OnChipSpace(bases[base], PARTITIONS, self._image_widths[tile.buffer.memory], pitch, 0, origin)
        address, start = (tile.partition * unit + tile.address for unit in (PARTITION_PITCH, pitch))
        return OnChipSpace(bases[base], tile.buffer.partitions, tile.buffer.bytes, pitch, address, origin + start)

    def _images(self) -> dict[str, Origin]:
        """For each memory with pinned tiles, one buffer that holds them all at their addresses."""
        widths = self._image_widths
        for tile in self._core.tensors:
            if tile.role == "pinned" and tile.buffer.on_chip:
                widths[tile.buffer.memory] = max(widths.get(tile.buffer.memory, 0), tile.address + tile.buffer.bytes)
        pitches = {memory: (width // CACHE_LINE + 1 | 1) * CACHE_LINE for memory, width in widths.items()}
        return {memory: (ARENA, self.reserve(PARTITIONS * pitch), pitch) for memory, pitch in pitches.items()}

    def _assign(self, images: Mapping[str, Origin]) -> None:
        """Set the origin of each tile, in a linear scan over the tiles in the order of their first use."""
        core, origins = self._core, self.origins
        tensors, forms, placements, blocks = core.tensors, core.forms, core.placements, core.block_numbers
        overwritten = {form: _overwritten_rectangle(form) for form in core.distinct_forms}
        by_address: dict[object, int] = {}
        free: defaultdict[int, list[int]] = defaultdict(list)
        live: list[tuple[int, int, int]] = []  # a heap of each slab's last use, size and start
        for number, first, last, uses, writes in _live_ranges(core):
            tile = tensors[number]
            buffer = tile.buffer
            if not buffer.on_chip:
                continue
            if tile.role == "pinned":
                origins[number] = images[buffer.memory]
                continue
            partitions, width, operands = buffer.partitions, buffer.bytes, placements[first].tensors
            size = partitions * width
            is_only_dst = operands[0] == number and operands.count(number) == 1
            if blocks[first] != blocks[last] or not is_only_dst or overwritten[forms[first]] != (partitions, width):
                place = (buffer.memory, tile.partition, tile.address, partitions, width)
                if place not in by_address:
                    by_address[place] = self.reserve(size)
                start = by_address[place]
            elif writes == 1 and self._forward(number, first, width, reads=uses - 1):
                continue
            else:
                while live and live[0][0] < first:
                    _, freed_size, freed = heappop(live)
                    free[freed_size].append(freed)
                start = free[size].pop() if free[size] else self.reserve(size)
                heappush(live, (last, size, start))
            origins[number] = ARENA, start - tile.partition * width - tile.address, width

    def _forward(self, number: int, position: int, width: int, reads: int) -> bool:
        """Alias a tile to the source of the DMA that fills it, if that is safe and faster. Returns whether it did."""
        core = self._core
        pitch = self._source_pitches[core.forms[position]]
        if pitch is None or (pitch != width and reads > _FEW_READS):
            return False
        addresses, numbers, _ = core.placements[position]
        tile, source = core.tensors[number], core.tensors[numbers[1]]
        if source.address in self._written or source.role == "pinned":
            return False
        start = addresses[1] - source.address
        self.origins[number] = source.address, start - tile.partition * pitch - tile.address, pitch
        self.forwarded.add(position)
        return True


class Storage(dict[Sequence[int], list[Space]]):
    """The memory of one core in one run. It maps the tensor numbers of an instruction's operands to their spaces."""

    def __init__(self, buffers: HostBuffers, hbm: Hbm) -> None:
        self.bases = {**hbm.regions, ARENA: zero_bytes(buffers.arena_bytes)}
        self._buffers, self._hbm = buffers, hbm

    def __missing__(self, numbers: Sequence[int]) -> list[Space]:
        return self.setdefault(numbers, list(map(self.space_of, numbers)))

    def space_of(self, number: int) -> Space:
        _, _, pitch = self._buffers.origins[number]
        return self._buffers.space_of(number, self.bases) if pitch else self._hbm


def _live_ranges(core: MergedCore) -> Iterator[tuple[int, int, int, int, int]]:
    """For each tensor in use, by first use: its number, its first and last position, its uses, and its writes."""
    operands = [placement.tensors for placement in core.placements]
    numbers = np.fromiter(chain.from_iterable(operands), np.intp)
    is_written = np.fromiter(chain.from_iterable([form.written for form in core.forms]), bool)
    positions = np.repeat(np.arange(len(operands)), list(map(len, operands)))
    used, first, uses = np.unique(numbers, return_index=True, return_counts=True)
    last = np.zeros(len(core.tensors), np.intp)
    np.maximum.at(last, numbers, positions)
    writes = np.bincount(numbers[is_written], minlength=len(core.tensors))
    return zip(*np.array([used, positions[first], last[used], uses, writes[used]])[:, first.argsort()].tolist())


def _source_pitch(form: Form) -> int | None:
    """For a load whose source may be read in place of its `dst`, the bytes from one row of the source to the next."""
    if not DmaCopyOp.matches(form) or not form.is_static:
        return None
    dst, src = form.accesses
    if src.on_chip or src.dtype is not dst.dtype or src.partitions != dst.partitions:
        return None
    if not src.dims or not has_dense_rows(src):
        return None
    width = dst.free_size * dst.dtype.size
    pitch = src.dims[0][0] * src.dtype.size if src.partitions > 1 else width
    return pitch if pitch == width or pitch > width >= _LONG_ROW else None


def _overwritten_rectangle(form: Form) -> tuple[int, int] | None:
    """The partitions and bytes that a form's `dst` covers without a gap, if its old contents cannot matter."""
    is_overwritten = OverwritesDestination.holds_for(form) and form.accesses[0].is_static
    return dense_rectangle(form.accesses[0]) if is_overwritten else None
