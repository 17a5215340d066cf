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
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nki_compiler.backends.memory import Array, Hbm, OnChipSpace, Space
from nki_compiler.backends.memory.spaces import CACHE_LINE, zero_bytes
from nki_compiler.dialects.nki import DmaCopyOp
from nki_compiler.dialects.traits import OverwritesDestination
from nki_compiler.dialects.trn import Placement, Tensor
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import Access, Form

ARENA = -1
"""The key of the base array that holds all slabs. Every other base array is an HBM tensor, keyed by its address."""

_LONG_ROW = 512
"""The bytes from which a strided row is faster to read in place than to copy first."""
_FEW_READS = 2
"""The most reads of a tile for which that holds."""


class HostBuffer(NamedTuple):
    """A rectangle of bytes in a base array. `partition` and `address` give the on-chip location that it represents."""

    base: int
    start: int
    pitch: int
    partitions: int
    width: int
    partition: int = 0
    address: int = 0

    def space(self, data: Array) -> OnChipSpace:
        origin = self.partition * PARTITION_PITCH + self.address
        return OnChipSpace(data, self.partitions, self.width, self.pitch, origin, self.start)


class HostBuffers:
    """The host buffer assignment of one core's tiles."""

    def __init__(
        self,
        tensors: Sequence[Tensor],
        forms: Sequence[Form],
        placements: Sequence[Placement],
        block_numbers: Sequence[int],
        written: Collection[int],
    ) -> None:
        """`block_numbers` gives the basic block of each instruction.

        `written` holds the addresses of the HBM tensors that any core writes.
        """
        self.by_tile: dict[int, HostBuffer] = {}
        """The buffer of each tile, by the tile's position in `tensors`."""
        self.forwarded: set[int] = set()
        """The positions of the DMAs that need not run."""
        self.arena_bytes = 0
        self._tensors, self._forms, self._placements, self._written = tensors, forms, placements, written
        self._overwrites: dict[Form, tuple[int, int] | None] = {}
        uses, writes = defaultdict(list), [0] * len(tensors)
        for position, (form, placement) in enumerate(zip(forms, placements)):
            for number, is_written in zip(placement.tensors, form.written):
                uses[number].append(position)
                writes[number] += is_written
        images, places, events = self._images(), {}, []
        for number, positions in uses.items():
            tile, first, last = tensors[number], positions[0], positions[-1]
            if not tile.buffer.on_chip:
                continue
            if tile.role == "pinned":
                self.by_tile[number] = images[tile.buffer.memory]
            elif block_numbers[first] != block_numbers[last] or not self._is_overwritten(number, first):
                place = (tile.buffer.memory, tile.partition, tile.address, tile.buffer.partitions, tile.buffer.bytes)
                if place not in places:
                    places[place] = self._slab(tile, self.reserve(tile.buffer.partitions * tile.buffer.bytes))
                self.by_tile[number] = places[place]
            elif writes[number] > 1 or not self._forward(number, first, reads=len(positions) - 1):
                events += [(2 * first, number), (2 * last + 1, number)]
        self._reuse_slabs(sorted(events))

    def reserve(self, size: int) -> int:
        """Allocate `size` bytes in the arena and return their offset."""
        start = self.arena_bytes
        self.arena_bytes += -(-size // CACHE_LINE) * CACHE_LINE
        return start

    def _slab(self, tile: Tensor, start: int) -> HostBuffer:
        buffer = tile.buffer
        return HostBuffer(ARENA, start, buffer.bytes, buffer.partitions, buffer.bytes, tile.partition, tile.address)

    def _images(self) -> dict[str, HostBuffer]:
        """For each memory with pinned tiles, one buffer that holds them all at their addresses."""
        widths: dict[str, int] = {}
        for tile in self._tensors:
            if tile.role == "pinned" and tile.buffer.on_chip:
                widths[tile.buffer.memory] = max(widths.get(tile.buffer.memory, 0), tile.address + tile.buffer.bytes)
        pitches = {memory: (width // CACHE_LINE + 1 | 1) * CACHE_LINE for memory, width in widths.items()}
        return {
            memory: HostBuffer(ARENA, self.reserve(PARTITIONS * pitch), pitch, PARTITIONS, widths[memory])
            for memory, pitch in pitches.items()
        }

    def _reuse_slabs(self, events: Sequence[tuple[int, int]]) -> None:
        """Assign slabs from sorted (time, tile) events. A lifetime starts at an even time and ends at an odd one."""
        free: defaultdict[int, list[int]] = defaultdict(list)
        for time, number in events:
            tile = self._tensors[number]
            size = tile.buffer.partitions * tile.buffer.bytes
            if time % 2:
                free[size].append(self.by_tile[number].start)
            else:
                self.by_tile[number] = self._slab(tile, free[size].pop() if free[size] else self.reserve(size))

    def _is_overwritten(self, number: int, position: int) -> bool:
        """Whether an instruction writes all of a tile, and reads none of it."""
        form, numbers, buffer = self._forms[position], self._placements[position].tensors, self._tensors[number].buffer
        if form not in self._overwrites:
            self._overwrites[form] = _overwritten_rectangle(form)
        covers = self._overwrites[form] == (buffer.partitions, buffer.bytes)
        return covers and numbers[0] == number and numbers.count(number) == 1

    def _forward(self, number: int, position: int, reads: int) -> bool:
        """Alias a tile to the source of the DMA that fills it, if that is safe and faster. Returns whether it did."""
        form, (addresses, numbers, _) = self._forms[position], self._placements[position]
        if not DmaCopyOp.matches(form) or not form.is_static:
            return False
        (dst, src), tile, source = form.accesses, self._tensors[number], self._tensors[numbers[1]]
        if src.on_chip or src.dtype is not dst.dtype or source.address in self._written or source.role == "pinned":
            return False
        if src.partitions != dst.partitions or not has_dense_rows(src) or not src.dims:
            return False
        width = tile.buffer.bytes
        pitch = src.dims[0][0] * src.dtype.size if src.partitions > 1 else width
        if pitch != width and (pitch < width or width < _LONG_ROW or reads > _FEW_READS):
            return False
        start = addresses[1] - source.address
        self.by_tile[number] = HostBuffer(
            source.address, start, pitch, src.partitions, width, tile.partition, tile.address
        )
        self.forwarded.add(position)
        return True


class Storage(dict[tuple[HostBuffer | None, ...], list[Space]]):
    """The memory of one core in one run. It maps the buffers of some operands (None for HBM) to their spaces."""

    def __init__(self, buffers: HostBuffers, hbm: Hbm) -> None:
        self.bases = {**hbm.regions, ARENA: zero_bytes(buffers.arena_bytes)}
        self._hbm = hbm

    def __missing__(self, buffers: tuple[HostBuffer | None, ...]) -> list[Space]:
        spaces: list[Space] = [buffer.space(self.bases[buffer.base]) if buffer else self._hbm for buffer in buffers]
        return self.setdefault(buffers, spaces)


def has_dense_rows(access: Access) -> bool:
    return access.free_dims in ((), ((1, access.free_size),))


def _overwritten_rectangle(form: Form) -> tuple[int, int] | None:
    """The partitions and bytes that a form's `dst` covers without a gap, if its old contents cannot matter."""
    if not OverwritesDestination.holds_for(form):
        return None
    dst = form.accesses[0]
    dense = dst.is_static and has_dense_rows(dst) and (dst.partitions == 1 or dst.dims[0][0] == 1)
    return (dst.partitions, dst.free_size * dst.dtype.size) if dense else None
