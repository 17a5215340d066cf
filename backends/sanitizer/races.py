"""Detects data races: two cores that access one location with no synchronization point in between.

| one core writes, and the other | finding                                                                    |
|--------------------------------|----------------------------------------------------------------------------|
| writes another last value      | an error                                                                   |
| reads what was unwritten       | the read gives unwritten data, as it would if it came first                |
| reads what was defined         | a warning, if any value written is not the one that the reader alone finds |

If one order of the cores has none of these, every read has the same value in all orders. So whether there is a race
does not depend on the order. Its effects do, which is why `runs` always diagnoses it in the default order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.sanitizer.race_state import (
    REWRITTEN,
    CoreAccesses,
    MemoryAccess,
    RaceState,
    span_of,
    words_at,
)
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

    A tensor is identified by `tags`, its shadow, which overlapping tensors share.
    """

    def __init__(
        self,
        reporter: Reporter,
        space: Space,
        may_race: Iterable[Shadow],
        may_race_on_read: Collection[Shadow],
        is_silent: bool,
    ) -> None:
        """`may_race_on_read` is the subset of `may_race` that a core reads. A silent detector only sets `has_race`."""
        self._reporter, self._space, self._may_race_on_read = reporter, space, may_race_on_read
        self._is_silent, self.has_race = is_silent, False
        self.states = {tags: RaceState(tags.extent, space) for tags in may_race}
        self._touched: dict[Shadow, RaceState] = {}

    def write(self, tags: Shadow, store: MemoryAccess) -> None:
        """Record a store. Call it before the values and the tags change."""
        state = self._touched[tags] = self.states[tags]
        own, other, span = state.cores[store.instance.core], state.cores[1 - store.instance.core], span_of(store.place)
        if tags in self._may_race_on_read:  # a read may see any of the values, and not only the last
            own.keep_last_store()
            other.keep_last_store()
            state.pending_old_state.append((store, words_at(store.place, self._space).copy(), tags.load(store.place)))
        elif other.store_range.overlaps(*span):
            other.flush()
        own.stores.append(store)
        own.store_range.include(*span)

    def read(self, tags: Shadow, place: Place, instance: Instance) -> tuple[Array, int] | None:
        """Record a read. Returns the bytes that are defined only because the other core ran first, and a tag."""
        state = self._touched[tags] = self.states[tags]
        read = MemoryAccess(place, place.in_bounds_mask, instance)
        own = state.cores[instance.core]
        own.reads.append((read, len(own.stores)))
        own.read_range.include(*span_of(place))
        if (theirs := state.written_by_other(read)) is None:
            return None
        racy = theirs & (bytes_of(state.old_tags.load(place)) != 0)
        if not racy.any():
            return None
        self.has_race = True

        def origin() -> Origin:
            address, when = first_address(place, racy), self._reporter.when
            store = state.cores[1 - instance.core].last_store(address).instance
            return Origin(
                f"element {element_at(place.tensor, address)} of {describe(place.tensor)}, which is read at "
                f"{instance.site}{when(instance)}, and written at {store.site}{when(store)}, "
                "with no core_barrier between"
            )

        return racy, self._reporter.tag_of_read("early", instance, origin)

    def synchronize(self, only: Collection[Shadow] | None = None) -> None:
        """Check and clear the recorded accesses to some tensors or to all, at a synchronization point or at the end."""
        for tags in [tags for tags in self._touched if only is None or tags in only]:
            state = self._touched.pop(tags)
            first, second = state.cores
            if first.store_range.overlaps(second.store_range.start, second.store_range.end):
                first.flush()
                second.flush()
                for store in reversed(second.stores):
                    if not first.written.holds(store.place, 0):
                        self._check_writes(tags, first, second, store)
            for own, other in ((first, second), (second, first)):
                if own.read_range.overlaps(other.store_range.start, other.store_range.end):
                    other.flush()
                    state.save_old_state()
                    own.rewind()
                    for read, stores_before in own.reads:
                        if not other.written.holds(read.place, 0):
                            own.flush(stores_before)
                            self._check_read(tags, state, read)
            state.clear()

    def _must_report(self, racy: Array) -> bool:
        is_race = bool(racy.any())
        self.has_race |= is_race
        return is_race and not self._is_silent

    def _check_read(self, tags: Shadow, state: RaceState, read: MemoryAccess) -> None:
        """Warn if the other core changed what was read. It is no error, as the data may be padding or masked later.

        The reader's shadows must hold just the stores that came before the read.
        """
        place, reporter = read.place, self._reporter
        own, other = state.cores[read.instance.core], state.cores[1 - read.instance.core]
        is_own, theirs = bytes_of(own.written.load(place)) != 0, bytes_of(other.written.load(place))

        def seen_alone(after_own_store: Shadow, before_any: Shadow) -> Array:
            return np.where(is_own, bytes_of(after_own_store.load(place)), bytes_of(before_any.load(place)))

        differs = bytes_of(other.values.load(place)) != seen_alone(own.values, state.old_values)
        changed = (theirs != 0) & (differs | (theirs == REWRITTEN)) & (seen_alone(tags, state.old_tags) == 0)
        if read.mask is not None:
            changed &= read.mask[..., None]
        if self._must_report(changed):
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
        if not self._must_report(conflicts):
            return
        element, address = first_nonzero(conflicts)[:-1], first_address(place, conflicts)
        other = first.last_store(address)
        theirs, ours = (np.asarray(words[element]).view(place.access.dtype.numpy) for words in values)
        where = f"element {element_at(place.tensor, address)} of `{place.tensor.display_name}`"
        message = f"the cores write different values to {where}: core 0 writes {theirs}, and this writes {ours}"
        note = f"the other write is at {other.instance.site}{self._reporter.when(other.instance)}"
        raise self._reporter.error("cores-write-race", store.instance, message, [note])
