"""Two cores that write different values to one place with no meeting in between."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.sanitizer.report import Moment, Reporter, element_at, first_of
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.backends.semantics.casts import unsigned


class Store(NamedTuple):
    """One write to a tensor in HBM."""

    place: Place
    mask: Array | None
    moment: Moment

    def touches(self, address: int) -> bool:
        starts = self.place.addresses()
        hits = (starts <= address) & (address < starts + self.place.access.dtype.size)
        return bool((hits if self.mask is None else hits & self.mask).any())


class _Writer:
    """What one core has written to one tensor since the cores last met."""

    def __init__(self, extent: Extent) -> None:
        self.stores: list[Store] = []
        self.written = Shadow(extent, 0)
        self.values = Shadow(extent, 0)


class Races:
    """Only each core's last value counts: whatever the order, one of those two is what the place holds in the end."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._writers: dict[Shadow, tuple[_Writer, _Writer]] = {}
        self._touched: dict[Shadow, None] = {}

    def record(self, tags: Shadow, store: Store, values: Array) -> None:
        """`tags` is the shadow of the tensor, or of the tensors that overlap there."""
        if tags not in self._writers:
            self._writers[tags] = _Writer(tags.extent), _Writer(tags.extent)
        self._touched[tags] = None
        writer, (place, mask, _) = self._writers[tags][store.moment.core], store
        writer.stores.append(store)
        writer.written.fill(place, 1, mask)
        writer.values.store(place, values.view(unsigned(place.access.dtype)), mask)

    def meet(self) -> None:
        """The cores meet, or end."""
        for tags in self._touched:
            first, second = self._writers[tags]
            if first.stores:
                for store in reversed(second.stores):
                    if not first.written.holds(store.place, 0):
                        self._compare(tags, first, second, store)
            for writer in (first, second):
                for store in writer.stores:
                    writer.written.fill(store.place, 0)
                writer.stores.clear()
        self._touched.clear()

    def _compare(self, tags: Shadow, first: _Writer, second: _Writer, store: Store) -> None:
        """Undefined data may differ: it is a finding of its own if it matters."""
        place = store.place
        values = [writer.values.load(place) for writer in (first, second)]
        both = bytes_of(first.written.load(place) & second.written.load(place)) != 0
        clashes = both & (bytes_of(values[0] ^ values[1]) != 0) & (bytes_of(tags.load(place)) == 0)
        if store.mask is not None:
            clashes &= store.mask[..., None]
        if not clashes.any():
            return
        *element, byte = first_of(clashes)
        address = int(place.addresses()[tuple(element)]) + byte
        other = next(earlier for earlier in reversed(first.stores) if earlier.touches(address))
        theirs, ours = (np.asarray(words[tuple(element)]).view(place.access.dtype.numpy) for words in values)
        where = f"element {element_at(place.tensor, address)} of `{place.tensor.display_name}`"
        message = f"the cores write different values to {where}: core 0 writes {theirs}, and this writes {ours}"
        note = f"the other write is at {other.moment.site}{self._reporter.when(other.moment)}"
        raise self._reporter.error("cores-write-race", store.moment, message, [note])
