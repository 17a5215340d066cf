"""Address assignment for tiles with known lifetimes: first fit in program order, then greedy by size."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.passes.analysis.liveness import Lifetime, alignment, peak

REUSE_DELAY = 192
"""While there is room, a dead tile's bytes stay unused for this many instructions plus twice the tile's lifetime.

The delay covers the latency of a DMA, and lets a loop that reloads a whole set of tiles prefetch the next set.
"""

_DELAY_SCALES = (1, 1 / 4, 1 / 32, 0)
"""The fractions of the reuse delay that first fit tries, in order, until the tiles fit."""

SMALL_TILE_BYTES = 1024
"""Tiles under this many bytes are allocated from the top of memory, so that they do not fragment the rest."""

_BUCKET_LENGTH = 64
"""Packing by size indexes the placed tiles by time, in buckets of this many instructions."""
_MAX_COMPARISONS = 2000
"""Packing by size gives up after this many comparisons per tile, so that its time stays linear."""


def pack(tiles: Sequence[Lifetime], pinned: Sequence[Lifetime], capacity: int, rotate: bool) -> list[int] | None:
    """An address for each of `tiles`, which must be sorted by start, or None if no placement was found."""
    if not tiles:
        return []
    unit = alignment(tiles[0].buffer.memory)
    taken = sorted({(address := life.alloc.get("pinned")[1], address + life.size) for life in pinned})
    for delay_scale in _DELAY_SCALES if rotate else (0,):
        if (addresses := _first_fit(tiles, _FreeList(capacity, taken, unit), delay_scale)) is not None:
            return addresses
        if peak(tiles)[0] > capacity:
            return None
    return _pack_by_size(tiles, pinned, capacity, unit)


def set_addresses(tiles: Sequence[Lifetime], addresses: Sequence[int], pinned: Sequence[Lifetime]) -> None:
    """Record the addresses of `tiles`, and those of the pinned tiles, on their allocations. `tiles` start at row 0."""
    attributes = {address: NumberAttr.of(address) for address in set(addresses)}
    for life, address in zip(tiles, addresses):
        life.alloc.properties["address"] = attributes[address]
        life.alloc.properties.pop("partition", None)
    for life in pinned:
        life.alloc.properties["address"] = NumberAttr.of(life.alloc.get("pinned")[1])


class _FreeList:
    """The free address ranges, in ascending order."""

    def __init__(self, capacity: int, taken: list[tuple[int, int]], unit: int) -> None:
        self.starts: list[int] = []
        self.ends: list[int] = []
        start = 0
        for low, high in (*taken, (capacity, capacity)):
            end = min(low, capacity) // unit * unit
            if start < end:
                self.starts.append(start)
                self.ends.append(end)
            start = max(start, -(-high // unit) * unit)

    def allocate(self, size: int) -> int | None:
        starts, ends = self.starts, self.ends
        for index in range(len(starts) - 1, -1, -1) if size < SMALL_TILE_BYTES else range(len(starts)):
            start, end = starts[index], ends[index]
            if end - start == size:
                del starts[index], ends[index]
                return start
            if end - start > size:
                if size < SMALL_TILE_BYTES:
                    ends[index] = end - size
                    return end - size
                starts[index] = start + size
                return start
        return None

    def release(self, start: int, end: int) -> int:
        """Free a range. Returns its size after coalescing with its free neighbours."""
        starts, ends = self.starts, self.ends
        index = bisect_left(starts, start)
        if index < len(starts) and starts[index] == end:
            del starts[index]
            end = ends.pop(index)
        if index and ends[index - 1] == start:
            ends[index - 1] = end
            return end - starts[index - 1]
        starts.insert(index, start)
        ends.insert(index, end)
        return end - start


def _first_fit(tiles: Sequence[Lifetime], free: _FreeList, delay_scale: float) -> list[int] | None:
    """First fit with a reuse delay. When a tile does not fit, dead tiles are freed early, oldest first."""
    addresses: list[int] = []
    by_end: list[tuple[int, int]] = []
    by_release_time: list[tuple[float, int]] = []
    held: list[bool] = []

    def release(index: int) -> int:
        if not held[index]:
            return 0
        held[index] = False
        return free.release(addresses[index], addresses[index] + tiles[index].size)

    for index, life in enumerate(tiles):
        start, size = life.start, life.size
        while by_release_time and by_release_time[0][0] < start:
            release(heapq.heappop(by_release_time)[1])
        address = free.allocate(size)
        while address is None:
            if not by_end or by_end[0][0] >= start:
                return None
            if release(heapq.heappop(by_end)[1]) >= size:
                address = free.allocate(size)
        addresses.append(address)
        held.append(True)
        heapq.heappush(by_end, (life.end, index))
        heapq.heappush(by_release_time, (life.end + delay_scale * (REUSE_DELAY + 2 * (life.end - start)), index))
    return addresses


@dataclass(slots=True)
class _Reservation:
    """The addresses `range(low, high)`, in use from the instruction `start` to the instruction `end` inclusive."""

    start: int
    end: int
    low: int
    high: int


def _pack_by_size(tiles: Sequence[Lifetime], pinned: Sequence[Lifetime], capacity: int, unit: int) -> list[int] | None:
    """Place the largest tile first, at the lowest address that is free for its whole lifetime.

    This is slower than first fit, and fragments memory far less.
    """
    placed: dict[int, list[_Reservation]] = {}

    def place(reservation: _Reservation) -> None:
        reservation.high = -(-reservation.high // unit) * unit
        for bucket in range(reservation.start // _BUCKET_LENGTH, reservation.end // _BUCKET_LENGTH + 1):
            placed.setdefault(bucket, []).append(reservation)

    for reservation in _pinned_reservations(pinned):
        place(reservation)
    addresses, comparisons_left = [0] * len(tiles), _MAX_COMPARISONS * (len(tiles) + 1000)
    for index in sorted(range(len(tiles)), key=lambda n: (-tiles[n].size, tiles[n].start - tiles[n].end)):
        life, address = tiles[index], 0
        buckets = [
            placed.get(bucket, ()) for bucket in range(life.start // _BUCKET_LENGTH, life.end // _BUCKET_LENGTH + 1)
        ]
        comparisons_left -= sum(map(len, buckets))
        interfering = {
            (other.low, other.high)
            for bucket in buckets
            for other in bucket
            if other.start <= life.end and life.start <= other.end
        }
        for low, high in sorted(interfering):
            if address + life.size <= low:
                break
            address = max(address, high)
        if address + life.size > capacity or comparisons_left < 0:
            return None
        addresses[index] = address
        place(_Reservation(life.start, life.end, address, address + life.size))
    return addresses


def _pinned_reservations(pinned: Sequence[Lifetime]) -> list[_Reservation]:
    """The reservations of the pinned tiles.

    A tile whose first use is a read sees the data of earlier tiles at its address, so it is reserved from their start.
    """
    reservations = []
    first_use: dict[tuple[int, int], int] = {}
    for life in pinned:
        low = life.alloc.get("pinned")[1]
        high, start = low + life.size, life.start
        if not life.starts_with_write:
            start = min([start, *(used for (a, b), used in first_use.items() if a < high and low < b)])
        first_use.setdefault((low, high), start)
        reservations.append(_Reservation(start, life.end, low, high))
    return reservations
