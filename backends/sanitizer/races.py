"""Two cores that touch one place with no meeting in between. The verdict does not depend on which came first.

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
from nki_compiler.backends.sanitizer.contests import Contest, Side, Store, span_of, words_at
from nki_compiler.backends.sanitizer.report import (
    Moment,
    Origin,
    Reporter,
    describe,
    element_at,
    first_address,
    first_of,
)
from nki_compiler.backends.sanitizer.shadow import Shadow, bytes_of


class Races:
    """Only each core's last value counts: whatever the order, one of those two is what the place holds in the end.

    Each `tags` is the shadow of a tensor, or of the tensors that overlap there.
    """

    def __init__(
        self, reporter: Reporter, space: Space, contested: Iterable[Shadow], reread: Collection[Shadow]
    ) -> None:
        """`reread` are those of the contested tensors that a core reads."""
        self._reporter, self._space, self._reread = reporter, space, reread
        self.contests = {tags: Contest(tags.extent, space) for tags in contested}
        self._touched: dict[Shadow, Contest] = {}

    def write(self, tags: Shadow, store: Store) -> None:
        """A core is about to write, and the tags are still the old ones."""
        contest = self._touched[tags] = self.contests[tags]
        own, other, span = contest.sides[store.moment.core], contest.sides[1 - store.moment.core], span_of(store.place)
        if other.store_hull.meets(*span):
            other.record()
        own.stores.append(store)
        own.store_hull.include(*span)
        if tags in self._reread:
            contest.replaced.append((store, words_at(store.place, self._space).copy(), tags.load(store.place)))

    def read(self, tags: Shadow, place: Place, moment: Moment) -> tuple[Array, int] | None:
        """The bytes of a read that are defined only because the other core happened to be first, and their tag."""
        contest = self._touched[tags] = self.contests[tags]
        read = Store(place, None if place.inside is None else place.broadcast_rows(place.inside), moment)
        contest.sides[moment.core].reads.append(read)
        contest.sides[moment.core].read_hull.include(*span_of(place))
        if (theirs := contest.written_by_other(read)) is None:
            return None
        early = theirs & (bytes_of(contest.old_tags.load(place)) != 0)
        if not early.any():
            return None

        def origin() -> Origin:
            address, when = first_address(place, early), self._reporter.when
            store = contest.sides[1 - moment.core].last_store(address).moment
            return Origin(
                f"element {element_at(place.tensor, address)} of {describe(place.tensor)}, which is read at "
                f"{moment.site}{when(moment)}, and written at {store.site}{when(store)}, with no core_barrier between"
            )

        return early, self._reporter.tag_of_read("early", moment, origin)

    def meet(self) -> None:
        """The cores meet, or end."""
        for tags, contest in self._touched.items():
            first, second = contest.sides
            if first.store_hull.meets(second.store_hull.start, second.store_hull.end):
                first.record()
                second.record()
                for store in reversed(second.stores):
                    if not first.written.holds(store.place, 0):
                        self._compare(tags, first, second, store)
            for own, other in ((first, second), (second, first)):
                for read in own.reads if own.read_hull.meets(other.store_hull.start, other.store_hull.end) else ():
                    self._judge(contest, read)
            contest.clear()
        self._touched.clear()

    def _judge(self, contest: Contest, read: Store) -> None:
        """Only a warning: the read may be padding, or be masked later."""
        place, reporter, other = read.place, self._reporter, contest.sides[1 - read.moment.core]
        if (theirs := contest.written_by_other(read)) is None:
            return
        differs = bytes_of(other.values.load(place) ^ contest.old_values.load(place)) != 0
        if (changed := theirs & differs & (bytes_of(contest.old_tags.load(place)) == 0)).any():
            address = first_address(place, changed)
            store, element = other.last_store(address).moment, element_at(place.tensor, address)
            message = f"this reads element {element} of `{place.tensor.display_name}` while the other core changes it"
            note = f"the write is at {store.site}{reporter.when(store)}"
            reporter.warn("cores-read-race", read.moment, message, [note])

    def _compare(self, tags: Shadow, first: Side, second: Side, store: Store) -> None:
        """Undefined data may differ: it is a finding of its own if it matters."""
        place = store.place
        values = [writer.values.load(place) for writer in (first, second)]
        both = bytes_of(first.written.load(place) & second.written.load(place)) != 0
        clashes = both & (bytes_of(values[0] ^ values[1]) != 0) & (bytes_of(tags.load(place)) == 0)
        if store.mask is not None:
            clashes &= store.mask[..., None]
        if not clashes.any():
            return
        element, address = first_of(clashes)[:-1], first_address(place, clashes)
        other = first.last_store(address)
        theirs, ours = (np.asarray(words[element]).view(place.access.dtype.numpy) for words in values)
        where = f"element {element_at(place.tensor, address)} of `{place.tensor.display_name}`"
        message = f"the cores write different values to {where}: core 0 writes {theirs}, and this writes {ours}"
        note = f"the other write is at {other.moment.site}{self._reporter.when(other.moment)}"
        raise self._reporter.error("cores-write-race", store.moment, message, [note])
