"""Tracks tensors that overlap through `address=`, and that therefore share their shadow memory.

A tensor is independent if the kernel both writes and reads it under its own name. Any other is taken for a view.

| a read finds bytes that another tensor wrote, and               | the bytes count as                     |
|-----------------------------------------------------------------|----------------------------------------|
| the reader had data of its own there                            | overwritten                            |
| both tensors are independent, and the reader is the later one   | unwritten, because they are stale      |
| otherwise                                                       | what was written: the reader is a view |
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.memory.places import whole_tensor
from nki_compiler.backends.sanitizer.report import (
    DEFINED,
    UNWRITTEN,
    Instance,
    Origin,
    Reporter,
    describe,
    element_at,
    first_address,
    first_nonzero,
)
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.backends.sanitizer.tensors import TrackedTensor
from nki_compiler.dialects.trn import Tensor


class SharedShadow:
    """The shadow memory under a group of overlapping tensors.

    For each byte, it holds the tag and the 16-bit number of the tensor that wrote it last, in two shadows.
    """

    def __init__(self, extents: Sequence[Extent]) -> None:
        extent = Extent.around(extents)
        self.tags = Shadow(extent, UNWRITTEN)
        self.writers = (Shadow(extent, 0), Shadow(extent, 0))
        self.members: list[AliasedTensor] = []
        self.regions = {extent: _Region(extent, self) for extent in dict.fromkeys(extents)}
        self._region_list = list(self.regions.values())
        self._starts = np.array([(each.partition, each.address) for each in self.regions])
        self._ends = self._starts + [(each.rows, each.width) for each in self.regions]

    def regions_overlapping(self, extent: Extent) -> list[_Region]:
        start = np.array((extent.partition, extent.address))
        overlaps = (self._starts < start + np.array((extent.rows, extent.width))) & (start < self._ends)
        return [self._region_list[position] for position in np.flatnonzero(overlaps.all(axis=1))]


class _Region:
    """The exact extent of one or more tiles."""

    def __init__(self, extent: Extent, shared: SharedShadow) -> None:
        self.extent, self._shared = extent, shared
        self.owner: AliasedTensor | None = None
        """The tile whose defined data fills the region. That reaches the shadows only when another tile needs it."""

    @cached_property
    def overlapping_regions(self) -> list[tuple[_Region, bool]]:
        """The regions that overlap this one, itself included, each with whether this one covers it."""
        return [(region, self.extent.covers(region.extent)) for region in self._shared.regions_overlapping(self.extent)]


class AliasedTensor(TrackedTensor):
    """A tensor that overlaps others. The members of a group must be created in the order of their allocation."""

    __slots__ = ("_is_independent", "_number", "_region", "_shared", "_written")

    def __init__(self, tensor: Tensor, shared: SharedShadow, is_independent: bool) -> None:
        super().__init__(tensor)
        self.shadow, self._shared, self._region = shared.tags, shared, shared.regions[Extent.of(tensor)]
        self._is_independent, self._number = is_independent, len(shared.members) & 0xFFFF
        self._written = Shadow(tensor, 0)
        """Holds 1 for each byte that this tensor has written since its allocation."""
        shared.members.append(self)

    def is_defined(self, place: Place) -> bool:
        if self._owns_region():
            return True
        self._flush_overlapping()
        return super().is_defined(place) and self._can_use_shared_tags(place)

    def load(self, place: Place, reporter: Reporter, instance: Instance) -> Array:
        self._flush_overlapping()
        words = super().load(place, reporter, instance)
        if self._can_use_shared_tags(place):
            return words
        high, low = (bytes_of(shadow.load(place)) for shadow in self._shared.writers)
        tags, writers = bytes_of(words), high.astype(np.uint16) << 8 | low
        own = bytes_of(self._written.load(place)) != 0
        if (lost := own & (writers != self._number)).any():
            overwriter = self._shared.members[writers[first_nonzero(lost)]]
            origin = partial(self._overwritten_origin, overwriter, first_address(place, lost), reporter, instance)
            tags[lost] = reporter.tag_of_read("overwritten", instance, origin)
        foreign = ~own & (tags == DEFINED)
        for number in np.unique(writers[foreign]).tolist() if self._is_independent else ():
            if self._replaces(other := self._shared.members[number]):
                key = self.tensor.site, other.tensor.site, other is self
                tags[foreign & (writers == number)] = reporter.tag(key, partial(self._stale_origin, other))
        return words

    def store(self, place: Place, words: Array | None, mask: Array | None = None) -> None:
        if words is None and self._owns_region():
            return
        self._flush_overlapping()
        self._record(place, words, mask)
        was_partial = self._written.space is not None and self.tensor.buffer.on_chip
        self._written.fill(place, 1, mask)
        if was_partial and self._written.space is None and self.is_defined(whole_tensor(self.tensor)):
            self._region.owner = self

    def define(self) -> None:
        if not self.tensor.buffer.on_chip:  # The race and output checks read the shared tags directly.
            self._record(whole_tensor(self.tensor), None, None)
        elif self._region.owner is not self:
            for region, is_covered in self._region.overlapping_regions:
                if region.owner is not None and not is_covered:
                    region.owner._flush()
                region.owner = None
            self._region.owner = self
        self._written.reset(1)

    def reallocate(self) -> None:
        self._written.reset(0)

    def release(self) -> None:
        if self._written.space is not None:
            self._written.reset(1)

    def _owns_region(self) -> bool:
        return self._region.owner is self and self._written.base == 1 and self._written.space is None

    def _has_written(self) -> bool:
        return self._written.space is not None or self._written.base == 1

    def _flush_overlapping(self) -> None:
        """Bring the shared shadows up to date under this tensor."""
        for region, _ in self._region.overlapping_regions:
            if region.owner is not None:
                region.owner._flush()

    def _record(self, place: Place, words: Array | None, mask: Array | None) -> None:
        super().store(place, words, mask)
        for shadow, byte in zip(self._shared.writers, divmod(self._number, 256)):
            shadow.fill(place, byte, mask)

    def _flush(self) -> None:
        self._record(whole_tensor(self.tensor), None, None)
        self._region.owner = None

    def _can_use_shared_tags(self, place: Place) -> bool:
        """Whether the shared tags apply unchanged: this tensor is a view, or it was the last writer of the place."""
        if not self._is_independent:
            return True
        wrote_last = all(map(Shadow.holds, self._shared.writers, (place, place), divmod(self._number, 256)))
        return wrote_last and self._written.holds(place, 1)

    def _replaces(self, other: AliasedTensor) -> bool:
        """Whether `other` is an independent tensor that was allocated before this one, or in an earlier trip."""
        return other._is_independent and (other._number <= self._number or not other._has_written())

    def _stale_origin(self, other: AliasedTensor) -> Origin:
        earlier = "an earlier trip" if other is self else describe(other.tensor)
        return Origin(f"a part of {describe(self.tensor)} that holds only what {earlier} left at its address")

    def _overwritten_origin(
        self, overwriter: AliasedTensor, address: int, reporter: Reporter, instance: Instance
    ) -> Origin:
        name, other = self.tensor.display_name, overwriter.tensor.display_name
        message = f"this reads `{name}`, whose element {element_at(self.tensor, address)} `{other}` has overwritten"
        notes = [f"{describe(self.tensor)} and {describe(overwriter.tensor)} overlap through `address=`"]
        if overwriter.last_writer is not None:
            notes.append(f"`{other}` was last written at {overwriter.last_writer.site}")
        return Origin(message, reporter.error("tile-overwritten", instance, message, notes))
