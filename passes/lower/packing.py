"""Addresses for tiles whose lifetimes are known."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Sequence

from nki_compiler.passes.analysis.liveness import Lifetime, alignment, peak

REST = 192
"""Instructions for which a dead tile's bytes stay unused, beside twice its lifetime, while there is room. That
covers the latency of a DMA, and lets a loop that reloads a whole set of tiles load the next set meanwhile."""

SMALL = 1024
"""Tiles under this many bytes are taken from the top of memory, so that they do not break up the room for others."""

_BUCKET = 64
_EFFORT = 2000
"""Comparisons for each tile after which packing by size gives up, so that it stays linear."""


def pack(tiles: Sequence[Lifetime], pinned: Sequence[Lifetime], capacity: int, rotate: bool) -> list[int] | None:
    """An address for each of `tiles`, which stand by rising start. None if no way was found."""
    if not tiles:
        return []
    unit = alignment(tiles[0].buffer.memory)
    taken = sorted({(address := life.alloc.get("pinned")[1], address + life.size) for life in pinned})
    for patience in (1, 1 / 4, 1 / 32, 0) if rotate else (0,):
        if (addresses := _pack_in_order(tiles, _FreeList(capacity, taken, unit), patience)) is not None:
            return addresses
        if peak(tiles)[0] > capacity:
            return None
    return _pack_by_size(tiles, pinned, capacity, unit)


class _FreeList:
    """Free ranges by rising address."""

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

    def take(self, size: int) -> int | None:
        starts, ends = self.starts, self.ends
        for index in range(len(starts) - 1, -1, -1) if size < SMALL else range(len(starts)):
            start, end = starts[index], ends[index]
            if end - start == size:
                del starts[index], ends[index]
                return start
            if end - start > size:
                if size < SMALL:
                    ends[index] = end - size
                    return end - size
                starts[index] = start + size
                return start
        return None

    def give(self, start: int, end: int) -> int:
        """Gives the size of the free range that these bytes become part of."""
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


def _pack_in_order(tiles: Sequence[Lifetime], free: _FreeList, patience: float) -> list[int] | None:
    """First fit. Dead tiles rest for a while, but give up their bytes, longest dead first, when nothing else fits."""
    addresses: list[int] = []
    by_end: list[tuple[int, int]] = []
    by_rest: list[tuple[float, int]] = []
    held: list[bool] = []

    def release(index: int) -> int:
        if not held[index]:
            return 0
        held[index] = False
        return free.give(addresses[index], addresses[index] + tiles[index].size)

    for index, life in enumerate(tiles):
        start, size = life.start, life.size
        while by_rest and by_rest[0][0] < start:
            release(heapq.heappop(by_rest)[1])
        address = free.take(size)
        while address is None:
            if not by_end or by_end[0][0] >= start:
                return None
            if release(heapq.heappop(by_end)[1]) >= size:
                address = free.take(size)
        addresses.append(address)
        held.append(True)
        heapq.heappush(by_end, (life.end, index))
        heapq.heappush(by_rest, (life.end + patience * (REST + 2 * (life.end - start)), index))
    return addresses


def _pack_by_size(tiles: Sequence[Lifetime], pinned: Sequence[Lifetime], capacity: int, unit: int) -> list[int] | None:
    """Largest first, each at the lowest address that is free for its whole life. Slower, and wastes far less."""
    placed: dict[int, list[tuple[int, int, int, int]]] = {}

    def place(start: int, end: int, low: int, high: int) -> None:
        for bucket in range(start // _BUCKET, end // _BUCKET + 1):
            placed.setdefault(bucket, []).append((start, end, low, -(-high // unit) * unit))

    for start, end, low, high in _pinned_spans(pinned):
        place(start, end, low, high)
    addresses, effort = [0] * len(tiles), _EFFORT * (len(tiles) + 1000)
    for index in sorted(range(len(tiles)), key=lambda n: (-tiles[n].size, tiles[n].start - tiles[n].end)):
        life, address = tiles[index], 0
        buckets = [placed.get(bucket, ()) for bucket in range(life.start // _BUCKET, life.end // _BUCKET + 1)]
        effort -= sum(map(len, buckets))
        rivals = {span[2:] for bucket in buckets for span in bucket if span[0] <= life.end and life.start <= span[1]}
        for low, high in sorted(rivals):
            if address + life.size <= low:
                break
            address = max(address, high)
        if address + life.size > capacity or effort < 0:
            return None
        addresses[index] = address
        place(life.start, life.end, address, address + life.size)
    return addresses


def _pinned_spans(pinned: Sequence[Lifetime]) -> list[tuple[int, int, int, int]]:
    """When and where pinned tiles hold data. One that starts with a read holds what others left there before."""
    spans = []
    first_use: dict[tuple[int, int], int] = {}
    for life in pinned:
        low = life.alloc.get("pinned")[1]
        high, start = low + life.size, life.start
        if not life.starts_with_write:
            start = min([start, *(used for (a, b), used in first_use.items() if a < high and low < b)])
        first_use.setdefault((low, high), start)
        spans.append((start, life.end, low, high))
    return spans
