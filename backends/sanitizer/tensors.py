"""Which bytes of each tensor hold defined data.

The shadow goes with the tensor and not with the address, so a new tile is unwritten wherever it is placed. The
exception is tensors that the kernel has itself laid over each other with `address=`, which share one shadow.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.sanitizer.report import (
    CLEAN,
    FRESH,
    Moment,
    Origin,
    Reporter,
    describe,
    element_at,
    first_of,
)
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow, bytes_of
from nki_compiler.dialects.trn import Tensor

_DEFINED_ROLES = ("argument", "constant")


class Tracked:
    """A tensor that shares its bytes with no other."""

    __slots__ = ("shadow", "tensor", "written_at")

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.shadow = Shadow(tensor, CLEAN if tensor.role in _DEFINED_ROLES else FRESH)
        self.written_at = 0
        """The run's clock when it was last written."""

    def is_clean(self, place: Place) -> bool:
        return self.shadow.holds(place, CLEAN)

    def load(self, place: Place, reporter: Reporter, moment: Moment) -> Array:
        """The tags of a place, as words. Bytes that nothing wrote get this tensor as their origin."""
        words, tensor = self.shadow.load(place), self.tensor
        tags = bytes_of(words)
        if (fresh := tags == FRESH).any():
            description = f"a part of {describe(tensor)} that nothing had written"
            np.putmask(tags, fresh, reporter.tag(tensor.site, lambda: Origin(description)))
        return words

    def store(self, place: Place, words: Array | None, mask: Array | None, moment: Moment) -> None:
        """None stands for defined data."""
        if words is None:
            self.shadow.fill(place, CLEAN, mask)
        else:
            self.shadow.store(place, words, mask)

    def forget(self) -> None:
        """Its life has ended, or begins again."""
        if self.tensor.role not in _DEFINED_ROLES:
            self.shadow.reset(FRESH)


class _Plane:
    """Memory under tensors that overlap: its tags, and the two bytes of the number of each byte's last writer."""

    def __init__(self, extent: Extent) -> None:
        self.tags = Shadow(extent, FRESH)
        self.writers = (Shadow(extent, 0), Shadow(extent, 0))
        self.members: list[Overlaid] = []


class Overlaid(Tracked):
    """A tensor that overlaps others. It may read what they wrote, unless they wrote it over data of its own."""

    __slots__ = ("_digits", "_own", "_plane", "last_write")

    def __init__(self, tensor: Tensor, plane: _Plane) -> None:
        super().__init__(tensor)
        self.shadow, self._plane = plane.tags, plane
        self._own = Shadow(tensor, 0)
        self._digits = divmod(len(plane.members) & 0xFFFF, 256)
        self.last_write: Moment | None = None
        plane.members.append(self)

    def is_clean(self, place: Place) -> bool:
        return super().is_clean(place) and self._is_intact(place)

    def load(self, place: Place, reporter: Reporter, moment: Moment) -> Array:
        words = super().load(place, reporter, moment)
        if not self._is_intact(place):
            high, low = (bytes_of(writers.load(place)) for writers in self._plane.writers)
            lost = ((high != self._digits[0]) | (low != self._digits[1])) & (bytes_of(self._own.load(place)) != 0)
            if lost.any():
                first = first_of(lost)
                culprit = self._plane.members[256 * int(high[first]) + int(low[first])]
                address = int(place.addresses()[first[:-1]]) + first[-1]
                tag = reporter.tag(("lost", moment.site), lambda: self._loss(culprit, address, reporter, moment))
                np.putmask(bytes_of(words), lost, tag)
        return words

    def store(self, place: Place, words: Array | None, mask: Array | None, moment: Moment) -> None:
        super().store(place, words, mask, moment)
        self._own.fill(place, 1, mask)
        for writers, digit in zip(self._plane.writers, self._digits):
            writers.fill(place, digit, mask)
        self.last_write = moment

    def forget(self) -> None:
        self._own.reset(0)

    def _is_intact(self, place: Place) -> bool:
        if self._own.space is None and not self._own.base:
            return True
        return all(writers.holds(place, digit) for writers, digit in zip(self._plane.writers, self._digits))

    def _loss(self, culprit: Overlaid, address: int, reporter: Reporter, moment: Moment) -> Origin:
        name, other = self.tensor.display_name, culprit.tensor.display_name
        message = f"this reads `{name}`, whose element {element_at(self.tensor, address)} `{other}` has overwritten"
        notes = [f"{describe(self.tensor)} and {describe(culprit.tensor)} overlap through `address=`"]
        if culprit.last_write is not None:
            notes.append(f"`{other}` was last written at {culprit.last_write.site}")
        return Origin(message, reporter.error("tile-overwritten", moment, message, notes))


def track(tables: Sequence[Sequence[Tensor]]) -> list[list[Tracked]]:
    """For each core, in the order of its table. Both cores get the same object for a tensor in shared HBM."""
    tracked = [[Tracked(tensor) for tensor in table] for table in tables]
    shared: dict[tuple[int, int, int], Tracked] = {}
    pinned: defaultdict[tuple[str, int], dict[Tracked, None]] = defaultdict(dict)
    for core, table in enumerate(tracked):
        namesakes: Counter[tuple[int, int]] = Counter()
        for number, own in enumerate(table):
            tensor, owner = own.tensor, core
            if tensor.buffer.memory == "shared_hbm":
                where, owner = (tensor.address, tensor.buffer.bytes), 0
                namesakes[where] += 1
                table[number] = shared.setdefault((*where, namesakes[where]), own)
            if tensor.role == "pinned":
                pinned[tensor.buffer.memory, owner][table[number]] = None
    overlaid: dict[Tracked, Tracked] = {}
    for candidates in pinned.values():
        for group in _overlapping(candidates):
            plane = _Plane(Extent.around([Extent.of(member.tensor) for member in group]))
            overlaid |= {member: Overlaid(member.tensor, plane) for member in group}
    return [[overlaid.get(own, own) for own in table] for table in tracked] if overlaid else tracked


def _overlapping(candidates: Iterable[Tracked]) -> list[list[Tracked]]:
    """The runs of two or more tensors whose byte ranges overlap in a chain."""
    groups: list[list[Tracked]] = []
    end = -1
    for candidate in sorted(candidates, key=lambda candidate: candidate.tensor.address):
        if candidate.tensor.address >= end:
            groups.append([])
        groups[-1].append(candidate)
        end = max(end, candidate.tensor.address + candidate.tensor.buffer.bytes)
    return [group for group in groups if len(group) > 1]
