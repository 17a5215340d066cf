"""Detects data races: two cores that access one location with no synchronization point in between.

The verdict does not depend on which access happened first.

| one core writes, and the other | finding                                                              |
|--------------------------------|----------------------------------------------------------------------|
| writes another value           | an error                                                             |
| reads what was unwritten       | the read gives unwritten data, as it would if it came first          |
| reads what was defined         | a warning, if the write changes it                                   |
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.sanitizer.race_state import CoreAccesses, MemoryAccess, RaceState, span_of, words_at
from nki_compiler.backends.sanitizer.report import (
    Instance,
    Origin,
    Reporter,
    describe,
    element_at,
    first_address,
    first_nonzero,
)
from nki_compiler.backends.sanitizer.shadow import Shadow, bytes_of


class RaceDetector:
    """Compares the two cores' accesses at each synchronization point.

    Only each core's last value matters, since in any order the location ends up with one of those two. A tensor is
    identified by `tags`, its shadow, which overlapping tensors share.
    """

    def __init__(
        self, reporter: Reporter, space: Space, may_race: Iterable[Shadow], may_race_on_read: Collection[Shadow]
    ) -> None:
        """`may_race_on_read` is the subset of `may_race` that a core reads."""
        self._reporter, self._space, self._may_race_on_read = reporter, space, may_race_on_read
        self.states = {tags: RaceState(tags.extent, space) for tags in may_race}
        self._touched: dict[Shadow, RaceState] = {}

    def write(self, tags: Shadow, store: MemoryAccess) -> None:
        """Record a store. Call it before the values and the tags change."""
        state = self._touched[tags] = self.states[tags]
        own, other, span = state.cores[store.instance.core], state.cores[1 - store.instance.core], span_of(store.place)
        if other.store_range.overlaps(*span):
            other.flush()
        own.stores.append(store)
        own.store_range.include(*span)
        if tags in self._may_race_on_read:
            state.pending_old_state.append((store, words_at(store.place, self._space).copy(), tags.load(store.place)))

    def read(self, tags: Shadow, place: Place, instance: Instance) -> tuple[Array, int] | None:
        """Record a read. Returns the bytes that are defined only because the other core ran first, and a tag."""
        state = self._touched[tags] = self.states[tags]
        read = MemoryAccess(place, None if place.inside is None else place.broadcast_rows(place.inside), instance)
        state.cores[instance.core].reads.append(read)
        state.cores[instance.core].read_range.include(*span_of(place))
        if (theirs := state.written_by_other(read)) is None:
            return None
        racy = theirs & (bytes_of(state.old_tags.load(place)) != 0)
        if not racy.any():
            return None

        def origin() -> Origin:
            address, when = first_address(place, racy), self._reporter.when
            store = state.cores[1 - instance.core].last_store(address).instance
            return Origin(
                f"element {element_at(place.tensor, address)} of {describe(place.tensor)}, which is read at "
                f"{instance.site}{when(instance)}, and written at {store.site}{when(store)}, "
                "with no core_barrier between"
            )

        return racy, self._reporter.tag_of_read("early", instance, origin)

    def synchronize(self) -> None:
        """Check and clear the recorded accesses, at a synchronization point or at the end of the run."""
        for tags, state in self._touched.items():
            first, second = state.cores
            if first.store_range.overlaps(second.store_range.start, second.store_range.end):
                first.flush()
                second.flush()
                for store in reversed(second.stores):
                    if not first.written.holds(store.place, 0):
                        self._check_writes(tags, first, second, store)
            for own, other in ((first, second), (second, first)):
                for read in (
                    own.reads if own.read_range.overlaps(other.store_range.start, other.store_range.end) else ()
                ):
                    self._check_read(state, read)
            state.clear()
        self._touched.clear()

    def _check_read(self, state: RaceState, read: MemoryAccess) -> None:
        """Warn if the other core changed what was read. It is no error, as the data may be padding or masked later."""
        place, reporter, other = read.place, self._reporter, state.cores[1 - read.instance.core]
        if (theirs := state.written_by_other(read)) is None:
            return
        differs = bytes_of(other.values.load(place) ^ state.old_values.load(place)) != 0
        if (changed := theirs & differs & (bytes_of(state.old_tags.load(place)) == 0)).any():
            address = first_address(place, changed)
            store, element = other.last_store(address).instance, element_at(place.tensor, address)
            message = f"this reads element {element} of `{place.tensor.display_name}` while the other core changes it"
            note = f"the write is at {store.site}{reporter.when(store)}"
            reporter.warn("cores-read-race", read.instance, message, [note])

    def _check_writes(self, tags: Shadow, first: CoreAccesses, second: CoreAccesses, store: MemoryAccess) -> None:
        """Report different values written to one location. Undefined data may differ, as other checks cover it."""
        place = store.place
        values = [core.values.load(place) for core in (first, second)]
        both = bytes_of(first.written.load(place) & second.written.load(place)) != 0
        conflicts = both & (bytes_of(values[0] ^ values[1]) != 0) & (bytes_of(tags.load(place)) == 0)
        if store.mask is not None:
            conflicts &= store.mask[..., None]
        if not conflicts.any():
            return
        element, address = first_nonzero(conflicts)[:-1], first_address(place, conflicts)
        other = first.last_store(address)
        theirs, ours = (np.asarray(words[element]).view(place.access.dtype.numpy) for words in values)
        where = f"element {element_at(place.tensor, address)} of `{place.tensor.display_name}`"
        message = f"the cores write different values to {where}: core 0 writes {theirs}, and this writes {ours}"
        note = f"the other write is at {other.instance.site}{self._reporter.when(other.instance)}"
        raise self._reporter.error("cores-write-race", store.instance, message, [note])
