"""The cross-core race state of a tensor in shared HBM: each core's accesses since the last synchronization point."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.sanitizer.report import Instance
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.backends.semantics.casts import unsigned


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

    Shadow memory is updated lazily, when the two cores' address ranges first overlap.
    """

    def __init__(self, extent: Extent, space: Space) -> None:
        self.written, self.values = Shadow(extent, 0), Shadow(extent, 0)
        self.stores: list[MemoryAccess] = []
        self._space, self._flushed = space, 0
        self.clear()

    def clear(self) -> None:
        for store in self.stores[: self._flushed]:
            self.written.fill(store.place, 0)
        self.stores, self._flushed = [], 0
        self.reads: list[MemoryAccess] = []
        self.store_range, self.read_range = _AddressRange(), _AddressRange()

    def flush(self) -> None:
        """Apply the pending stores to shadow memory. HBM must still hold the values that this core wrote."""
        for place, mask, _ in self.stores[self._flushed :]:
            self.written.fill(place, 1, mask)
            self.values.store(place, words_at(place, self._space), mask)
        self._flushed = len(self.stores)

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
        self._save_old_state()
        theirs: Array = bytes_of(other.written.load(place)) > bytes_of(own.written.load(place))
        return theirs if read.mask is None else theirs & read.mask[..., None]

    def clear(self) -> None:
        for accesses in self.cores:
            accesses.clear()
        self.pending_old_state.clear()
        while self._saved_places:
            self._saved.fill(self._saved_places.pop(), 0)

    def _save_old_state(self) -> None:
        for (place, mask, _), values, tags in self.pending_old_state:
            first = (self._saved.load(place) == 0) & (True if mask is None else mask)
            self.old_values.store(place, values, first)
            self.old_tags.store(place, tags, first)
            self._saved.fill(place, 1, mask)
            self._saved_places.append(place)
        self.pending_old_state.clear()
