"""Tensors that the kernel has laid over each other with `address=`, and that so share one shadow.

| a read finds bytes that another tensor wrote, and               | they count as                          |
|-----------------------------------------------------------------|----------------------------------------|
| the reader had data of its own there                            | overwritten                            |
| both are tenants, and the reader is the later one               | unwritten: they are only left over     |
| otherwise                                                       | what was written: the reader is a view |

A tenant is a tensor that the kernel both writes and reads under its own name.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.memory.places import whole_tensor
from nki_compiler.backends.sanitizer.report import (
    CLEAN,
    FRESH,
    Moment,
    Origin,
    Reporter,
    describe,
    element_at,
    first_address,
    first_of,
)
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.backends.sanitizer.tensors import Tracked
from nki_compiler.dialects.trn import Tensor


class Plane:
    """Memory under tensors that overlap: its tags, and the two bytes of the number of each byte's last writer."""

    def __init__(self, extents: Sequence[Extent]) -> None:
        extent = Extent.around(extents)
        self.tags = Shadow(extent, FRESH)
        self.writers = (Shadow(extent, 0), Shadow(extent, 0))
        self.members: list[Overlaid] = []
        self.cells = {extent: _Cell(extent, self) for extent in dict.fromkeys(extents)}
        self._listed = list(self.cells.values())
        self._starts = np.array([(cell.partition, cell.address) for cell in self.cells])
        self._ends = self._starts + [(cell.rows, cell.width) for cell in self.cells]

    def cells_under(self, extent: Extent) -> list[_Cell]:
        start = np.array((extent.partition, extent.address))
        meets = (self._starts < start + np.array((extent.rows, extent.width))) & (start < self._ends)
        return [self._listed[position] for position in np.flatnonzero(meets.all(axis=1))]


class _Cell:
    """A rectangle that some tiles occupy exactly."""

    def __init__(self, extent: Extent, plane: Plane) -> None:
        self.extent, self._plane = extent, plane
        self.owner: Overlaid | None = None
        """The tile whose defined data fills it. The plane's shadows hear of that only when another tile needs it."""

    @cached_property
    def neighbours(self) -> list[tuple[_Cell, bool]]:
        """The cells that it overlaps, itself too, and whether it covers each."""
        return [(cell, self.extent.covers(cell.extent)) for cell in self._plane.cells_under(self.extent)]


class Overlaid(Tracked):
    """A tensor that overlaps others. Make those of a plane in the order of their allocation."""

    __slots__ = ("_cell", "_is_tenant", "_number", "_own", "_plane")

    def __init__(self, tensor: Tensor, plane: Plane, is_tenant: bool) -> None:
        super().__init__(tensor)
        self.shadow, self._plane, self._cell = plane.tags, plane, plane.cells[Extent.of(tensor)]
        self._is_tenant, self._number = is_tenant, len(plane.members) & 0xFFFF
        self._own = Shadow(tensor, 0)
        """1 for each byte that it has written in this life."""
        plane.members.append(self)

    def is_clean(self, place: Place) -> bool:
        if self._owns_cell():
            return True
        self._settle()
        return super().is_clean(place) and self._is_undisputed(place)

    def load(self, place: Place, reporter: Reporter, moment: Moment) -> Array:
        self._settle()
        words = super().load(place, reporter, moment)
        if self._is_undisputed(place):
            return words
        high, low = (bytes_of(digits.load(place)) for digits in self._plane.writers)
        tags, writers, own = bytes_of(words), high.astype(np.uint16) << 8 | low, bytes_of(self._own.load(place)) != 0
        if (lost := own & (writers != self._number)).any():
            culprit = self._plane.members[writers[first_of(lost)]]
            loss = partial(self._loss, culprit, first_address(place, lost), reporter, moment)
            tags[lost] = reporter.tag_of_read("overwritten", moment, loss)
        borrowed = ~own & (tags == CLEAN)
        for number in np.unique(writers[borrowed]).tolist() if self._is_tenant else ():
            if self._succeeds(other := self._plane.members[number]):
                key = self.tensor.site, other.tensor.site, other is self
                tags[borrowed & (writers == number)] = reporter.tag(key, partial(self._leftover, other))
        return words

    def store(self, place: Place, words: Array | None, mask: Array | None = None) -> None:
        if words is None and self._owns_cell():
            return
        self._settle()
        self._record(place, words, mask)
        was_partial = self._own.space is not None and self.tensor.buffer.on_chip
        self._own.fill(place, 1, mask)
        if was_partial and self._own.space is None and self.is_clean(whole_tensor(self.tensor)):
            self._cell.owner = self

    def define(self) -> None:
        if not self.tensor.buffer.on_chip:  # the checks of races and of outputs read the plane's tags themselves
            self._record(whole_tensor(self.tensor), None, None)
        elif self._cell.owner is not self:
            for cell, is_covered in self._cell.neighbours:
                if cell.owner is not None and not is_covered:
                    cell.owner._vacate()
                cell.owner = None
            self._cell.owner = self
        self._own.reset(1)

    def forget(self) -> None:
        self._own.reset(0)

    def release(self) -> None:
        if self._own.space is not None:
            self._own.reset(1)

    def _owns_cell(self) -> bool:
        return self._cell.owner is self and self._own.base == 1 and self._own.space is None

    def _has_written(self) -> bool:
        return self._own.space is not None or self._own.base == 1

    def _settle(self) -> None:
        """Bring the plane's shadows up to date under it."""
        for cell, _ in self._cell.neighbours:
            if cell.owner is not None:
                cell.owner._vacate()

    def _record(self, place: Place, words: Array | None, mask: Array | None) -> None:
        super().store(place, words, mask)
        for digits, digit in zip(self._plane.writers, divmod(self._number, 256)):
            digits.fill(place, digit, mask)

    def _vacate(self) -> None:
        self._record(whole_tensor(self.tensor), None, None)
        self._cell.owner = None

    def _is_undisputed(self, place: Place) -> bool:
        """Whether the plane's tags surely hold for it: it is only a view, or it wrote all of the place last."""
        if not self._is_tenant:
            return True
        wrote_last = all(map(Shadow.holds, self._plane.writers, (place, place), divmod(self._number, 256)))
        return wrote_last and self._own.holds(place, 1)

    def _succeeds(self, other: Overlaid) -> bool:
        """Whether `other` is an earlier tenant: one allocated before it, or in an earlier trip."""
        return other._is_tenant and (other._number <= self._number or not other._has_written())

    def _leftover(self, other: Overlaid) -> Origin:
        earlier = "an earlier trip" if other is self else describe(other.tensor)
        return Origin(f"a part of {describe(self.tensor)} that holds only what {earlier} left at its address")

    def _loss(self, culprit: Overlaid, address: int, reporter: Reporter, moment: Moment) -> Origin:
        name, other = self.tensor.display_name, culprit.tensor.display_name
        message = f"this reads `{name}`, whose element {element_at(self.tensor, address)} `{other}` has overwritten"
        notes = [f"{describe(self.tensor)} and {describe(culprit.tensor)} overlap through `address=`"]
        if culprit.writer is not None:
            notes.append(f"`{other}` was last written at {culprit.writer.site}")
        return Origin(message, reporter.error("tile-overwritten", moment, message, notes))
