"""What each core has done to a tensor in shared HBM since the cores last met."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.sanitizer.report import Moment
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.backends.semantics.casts import unsigned


class Store(NamedTuple):
    """One write to a tensor in HBM, or in `Side.reads` one read."""

    place: Place
    mask: Array | None
    moment: Moment

    def touches(self, address: int) -> bool:
        starts = self.place.addresses()
        hits = (starts <= address) & (address < starts + self.place.access.dtype.size)
        return bool((hits if self.mask is None else hits & self.mask).any())


class _Hull:
    """The least range of addresses that holds some places."""

    __slots__ = ("end", "start")

    def __init__(self) -> None:
        self.start: float = inf
        self.end: float = -inf

    def include(self, start: int, end: int) -> None:
        self.start, self.end = min(self.start, start), max(self.end, end)

    def meets(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end


def span_of(place: Place) -> tuple[int, int]:
    if place.indices is not None:
        return place.tensor.address, place.tensor.address + place.tensor.buffer.bytes
    low, high = place.access.span
    return place.address + low, place.address + high


class Side:
    """What one core has done to one tensor since the cores last met. The shadows hear of it only when they must."""

    def __init__(self, extent: Extent, space: Space) -> None:
        self.written, self.values = Shadow(extent, 0), Shadow(extent, 0)
        self.stores: list[Store] = []
        self._space, self._recorded = space, 0
        self.clear()

    def clear(self) -> None:
        for store in self.stores[: self._recorded]:
            self.written.fill(store.place, 0)
        self.stores, self._recorded = [], 0
        self.reads: list[Store] = []
        self.store_hull, self.read_hull = _Hull(), _Hull()

    def record(self) -> None:
        """Bring the shadows up to date. Memory must still hold what this core wrote."""
        for place, mask, _ in self.stores[self._recorded :]:
            self.written.fill(place, 1, mask)
            self.values.store(place, words_at(place, self._space), mask)
        self._recorded = len(self.stores)

    def last_store(self, address: int) -> Store:
        return next(store for store in reversed(self.stores) if store.touches(address))


def words_at(place: Place, space: Space) -> Array:
    return place.load(space).view(unsigned(place.access.dtype))


class Contest:
    """A tensor that both cores touch. The old shadows hold its state at the last meeting, where it has been written."""

    def __init__(self, extent: Extent, space: Space) -> None:
        self.sides = Side(extent, space), Side(extent, space)
        self.old_values, self.old_tags = Shadow(extent, 0), Shadow(extent, 0)
        self.replaced: list[tuple[Store, Array, Array]] = []
        """The values and tags that each store found, until the old shadows have them."""
        self._kept, self._kept_places = Shadow(extent, 0), list[Place]()

    def written_by_other(self, read: Store) -> Array | None:
        """The bytes of a read that only the other core has written, if it has written any."""
        place, own, other = read.place, self.sides[read.moment.core], self.sides[1 - read.moment.core]
        if not other.store_hull.meets(*span_of(place)):
            return None
        other.record()
        if other.written.holds(place, 0):
            return None
        own.record()
        self._keep_old_state()
        theirs: Array = bytes_of(other.written.load(place)) > bytes_of(own.written.load(place))
        return theirs if read.mask is None else theirs & read.mask[..., None]

    def clear(self) -> None:
        for side in self.sides:
            side.clear()
        self.replaced.clear()
        while self._kept_places:
            self._kept.fill(self._kept_places.pop(), 0)

    def _keep_old_state(self) -> None:
        for (place, mask, _), values, tags in self.replaced:
            first = (self._kept.load(place) == 0) & (True if mask is None else mask)
            self.old_values.store(place, values, first)
            self.old_tags.store(place, tags, first)
            self._kept.fill(place, 1, mask)
            self._kept_places.append(place)
        self.replaced.clear()
