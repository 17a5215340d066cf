"""Address assignment for tiles with known lifetimes: first fit in program order, then greedy by size."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.passes.analysis.liveness import Lifetime, alignment, peak

_HELD_SHARES = (1 / 6, 1 / 24)
"""The shares of memory in which dead tiles are held back from reuse, tried in order until the tiles fit.

The first is fitted to the overlap that the vendor's compiler achieves. Tiles that are small against it are in effect
multi-buffered, and larger ones are not.
"""
_LEAST_HELD_BYTES = 256
"""A smaller tile counts as this large, which bounds the number of tiles that are held."""

SMALL_TILE_BYTES = 1024
"""Where no tiles are held, those under this size are allocated from the top, so that they do not fragment the rest."""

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
    for share in (*_HELD_SHARES, 0) if rotate else (0,):
        free = _FreeList(capacity, taken, unit)
        if (addresses := _first_fit(tiles, free, share * capacity, share == _HELD_SHARES[0])) is not None:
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

    def allocate(self, size: int, from_top: bool) -> int | None:
        starts, ends = self.starts, self.ends
        for index in range(len(starts) - 1, -1, -1) if from_top else range(len(starts)):
            start, end = starts[index], ends[index]
            if end - start == size:
                del starts[index], ends[index]
                return start
            if end - start > size:
                if from_top:
                    ends[index] = end - size
                    return end - size
                starts[index] = start + size
                return start
        return None

    def release(self, start: int, end: int) -> None:
        """Free a range, and coalesce it with its free neighbours."""
        starts, ends = self.starts, self.ends
        index = bisect_left(starts, start)
        if index < len(starts) and starts[index] == end:
            del starts[index]
            end = ends.pop(index)
        if index and ends[index - 1] == start:
            ends[index - 1] = end
        else:
            starts.insert(index, start)
            ends.insert(index, end)


class _HeldTiles:
    """The dead tiles of one kind whose bytes are not free yet, oldest first."""

    def __init__(self, free: _FreeList, limit: float) -> None:
        self.tiles: deque[tuple[int, int, int]] = deque()
        """The end of each tile's lifetime, its address and its size."""
        self.limit, self._free, self._bytes = limit, free, 0

    def add(self, end: int, address: int, size: int) -> None:
        self.tiles.append((end, address, size))
        self._bytes += max(size, _LEAST_HELD_BYTES)
        self.trim()

    def trim(self) -> None:
        while self._bytes > self.limit:
            self.release_oldest()

    def release_oldest(self) -> None:
        _, address, size = self.tiles.popleft()
        self._bytes -= max(size, _LEAST_HELD_BYTES)
        self._free.release(address, address + size)


def _first_fit(tiles: Sequence[Lifetime], free: _FreeList, held_bytes: float, prefer_unused: bool) -> list[int] | None:
    """First fit, with up to `held_bytes` of dead tiles of each kind held back. A tile that needs them gets them.

    The two kinds are those of the vendor's compiler. Tiles that are loaded or stored, and PSUM tiles, are *streamed*:
    with `prefer_unused` they reuse no bytes until memory has filled once, and PSUM banks go on rotating after that.
    The other tiles are temporaries.
    """
    in_psum = tiles[0].buffer.memory == "psum"
    if in_psum and prefer_unused:
        held_bytes = inf
    temporary, streamed = _HeldTiles(free, held_bytes), _HeldTiles(free, inf if prefer_unused else held_bytes)
    addresses: list[int] = []
    live: list[tuple[int, int, int, bool]] = []
    for life in tiles:
        while live and live[0][0] < life.start:
            end, start, size, was_streamed = heapq.heappop(live)
            (streamed if was_streamed else temporary).add(end, start, size)
        is_streamed = in_psum or life.is_transferred
        from_top = not in_psum and (is_streamed if held_bytes else life.size < SMALL_TILE_BYTES)
        while (address := free.allocate(life.size, from_top)) is None:
            if streamed.limit > held_bytes:
                streamed.limit = held_bytes
                streamed.trim()
            elif holders := [held for held in (temporary, streamed) if held.tiles]:
                min(holders, key=lambda held: held.tiles[0]).release_oldest()
            else:
                return None
        addresses.append(address)
        heapq.heappush(live, (life.end, address, life.size, is_streamed))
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
