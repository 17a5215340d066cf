"""The cross-core race state of a tensor in shared HBM: each core's accesses since the last synchronization point."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.sanitizer.report import Instance
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.backends.semantics.casts import unsigned

WRITTEN, REWRITTEN = 0b01, 0b11
"""The states of a byte that a core has written: always with one value, or with several."""


class MemoryAccess(NamedTuple):
    """One write to a tensor in HBM, or one read of it. `mask` selects the elements that are not skipped."""

    place: Place
    mask: Array | None
    instance: Instance

    def touches(self, address: int) -> bool:
        starts = self.place.addresses()
        hits = (starts <= address) & (address < starts + self.place.access.dtype.size)
        return bool((hits if self.mask is None else hits & self.mask).any())


class _AddressRange:
    """The smallest range of addresses that contains all the ranges added to it."""

    __slots__ = ("end", "start")

    def __init__(self) -> None:
        self.start: float = inf
        self.end: float = -inf

    def include(self, start: int, end: int) -> None:
        self.start, self.end = min(self.start, start), max(self.end, end)

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end


def span_of(place: Place) -> tuple[int, int]:
    """The range of addresses that a place may touch. With an index tile, that is the whole tensor."""
    if place.indices is not None:
        return place.tensor.address, place.tensor.address + place.tensor.buffer.bytes
    low, high = place.access.span
    return place.address + low, place.address + high


class CoreAccesses:
    """One core's accesses to one tensor since the last synchronization point.

    Shadow memory is updated lazily, when the two cores' address ranges first overlap. For each byte, `values` holds the
    core's last value, and `written` holds 0, WRITTEN or REWRITTEN.
    """

    def __init__(self, extent: Extent, space: Space) -> None:
        self.written, self.values = Shadow(extent, 0), Shadow(extent, 0)
        self.stores: list[MemoryAccess] = []
        self._space, self._flushed = space, 0
        self.clear()

    def clear(self) -> None:
        self.rewind()
        self.stores = []
        self._stored_words: list[Array] = []
        self.reads: list[tuple[MemoryAccess, int]] = []
        """Each read, with the number of stores before it."""
        self.store_range, self.read_range = _AddressRange(), _AddressRange()

    def keep_last_store(self) -> None:
        """Copy the values of the last store from HBM. To keep all, call this before each write by either core."""
        if len(self._stored_words) < len(self.stores):
            self._stored_words.append(words_at(self.stores[-1].place, self._space).copy())

    def flush(self, count: int | None = None) -> None:
        """Apply the first `count` stores, or all, to shadow memory. HBM must still hold any values not kept."""
        for position in range(self._flushed, len(self.stores) if count is None else count):
            place, mask, _ = self.stores[position]
            words = self._stored_words[position] if position < len(self._stored_words) else words_at(place, self._space)
            if self.written.holds(place, 0):
                self.written.fill(place, WRITTEN, mask)
            else:
                marks, changed = self.written.load(place), bytes_of(self.values.load(place) ^ words) != 0
                states = bytes_of(marks)
                states |= np.where(changed & (states != 0), np.uint8(REWRITTEN), np.uint8(WRITTEN))
                self.written.store(place, marks, mask)
            self.values.store(place, words, mask)
            self._flushed = position + 1

    def rewind(self) -> None:
        """Take all stores out of shadow memory, so that `flush` can replay them."""
        for store in self.stores[: self._flushed]:
            self.written.fill(store.place, 0)
        self._flushed = 0

    def last_store(self, address: int) -> MemoryAccess:
        return next(store for store in reversed(self.stores) if store.touches(address))


def words_at(place: Place, space: Space) -> Array:
    return place.load(space).view(unsigned(place.access.dtype))


class RaceState:
    """The race state of a tensor that both cores access.

    For the bytes written since the last synchronization point, `old_values` and `old_tags` hold what was there before.
    """

    def __init__(self, extent: Extent, space: Space) -> None:
        self.cores = CoreAccesses(extent, space), CoreAccesses(extent, space)
        self.old_values, self.old_tags = Shadow(extent, 0), Shadow(extent, 0)
        self.pending_old_state: list[tuple[MemoryAccess, Array, Array]] = []
        """The values and tags that each store replaced, until they are saved in `old_values` and `old_tags`."""
        self._saved, self._saved_places = Shadow(extent, 0), list[Place]()

    def written_by_other(self, read: MemoryAccess) -> Array | None:
        """A mask of the bytes of a read that only the other core has written, or None if it has written none."""
        place, own, other = read.place, self.cores[read.instance.core], self.cores[1 - read.instance.core]
        if not other.store_range.overlaps(*span_of(place)):
            return None
        other.flush()
        if other.written.holds(place, 0):
            return None
        own.flush()
        self.save_old_state()
        theirs: Array = (bytes_of(other.written.load(place)) != 0) & (bytes_of(own.written.load(place)) == 0)
        return theirs if read.mask is None else theirs & read.mask[..., None]

    def clear(self) -> None:
        for accesses in self.cores:
            accesses.clear()
        self.pending_old_state.clear()
        while self._saved_places:
            self._saved.fill(self._saved_places.pop(), 0)

    def save_old_state(self) -> None:
        for (place, mask, _), values, tags in self.pending_old_state:
            first = (self._saved.load(place) == 0) & (True if mask is None else mask)
            self.old_values.store(place, values, first)
            self.old_tags.store(place, tags, first)
            self._saved.fill(place, 1, mask)
            self._saved_places.append(place)
        self.pending_old_state.clear()
