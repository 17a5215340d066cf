"""Who last wrote, and who has since read, each part of a two-dimensional memory."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any, TypeAlias

from nki_compiler.passes.analysis.footprints import Rectangle

_FRAGMENTS = 64
"""A read of more cells than this joins them into one, so that the next such read is cheap. That one then depends
on it, which is safe, and keeps the analysis linear where a tile is written in slices and read whole."""

_LONGEST = 4096
"""A plane is halved when one of its lists grows past this, or inserting into the list would take linear time."""

_State: TypeAlias = tuple[int, Any]
"""The last writer, or -1, and the readers since, as nested (reader, earlier readers) pairs that cells can share."""
_Strip: TypeAlias = tuple[list[int], list[_State]]
_UNTOUCHED: _State = (-1, None)


class Hazards:
    """Accesses are told in order, each as a rectangle and a number, and learn the numbers of those they conflict with.

    The plane is cut into strips along the first range of a rectangle, and each strip into cells along the second.
    A write makes one cell of all that it covers.
    """

    __slots__ = ("_cuts", "_depth", "_halves", "_strips")

    def __init__(self, length: int, depth: int) -> None:
        """A plane that reaches from 0 to `length` in the first range, and to `depth` in the second."""
        self._depth = depth
        self._cuts = [0, length]
        self._strips: list[_Strip] = [([0, depth], [_UNTOUCHED])]
        self._halves: tuple[bool, int, Hazards, Hazards] | None = None
        """Once halved: whether along the second range, where, and the planes below and above."""

    def read(self, start: int, end: int, low: int, high: int, reader: int, writers: list[int]) -> None:
        """Add to `writers` those whose values this read sees."""
        if self._halves:
            for plane, part in self._parts(start, end, low, high):
                plane.read(*part, reader, writers)
            return
        first, last = self._isolate(start, end)
        touched, crowded = 0, False
        for cuts, states in self._strips[first:last]:
            cells = range(len(states)) if high - low == self._depth else range(*_isolate_cells(cuts, states, low, high))
            for cell in cells:
                writer, readers = states[cell]
                if writer >= 0:
                    writers.append(writer)
                states[cell] = (writer, (reader, readers))
            touched += len(cells)
            crowded |= len(states) > _LONGEST
        if touched > _FRAGMENTS:
            self.write(start, end, low, high, reader, writers)
        elif crowded or len(self._strips) > _LONGEST:
            self._halve(crowded)

    def write(self, start: int, end: int, low: int, high: int, writer: int, earlier: list[int]) -> None:
        """Add to `earlier` the writers and readers of what this write replaces."""
        if self._halves:
            for plane, part in self._parts(start, end, low, high):
                plane.write(*part, writer, earlier)
            return
        first, last = self._isolate(start, end)
        strips, whole, crowded = self._strips, high - low == self._depth, False
        for cuts, states in strips[first:last]:
            if whole:
                replaced = states
            else:
                top, bottom = _isolate_cells(cuts, states, low, high)
                replaced = states[top:bottom]
                states[top:bottom] = [(writer, None)]
                del cuts[top + 1 : bottom]
                crowded |= len(states) > _LONGEST
            for previous, readers in replaced:
                if previous >= 0:
                    earlier.append(previous)
                while readers is not None:
                    reader, readers = readers
                    earlier.append(reader)
        if whole:
            strips[first:last] = [([low, high], [(writer, None)])]
            del self._cuts[first + 1 : last]
        if crowded or len(strips) > _LONGEST:
            self._halve(crowded)

    def _isolate(self, start: int, end: int) -> tuple[int, int]:
        """Cut the strips at both ends of a range, and give the positions of those inside."""
        cuts = self._cuts
        first = bisect_right(cuts, start) - 1
        if cuts[first] != start:
            first = self._cut(first, start)
        if cuts[first + 1] == end:
            return first, first + 1
        last = bisect_right(cuts, end, first) - 1
        return first, last if cuts[last] == end else self._cut(last, end)

    def _cut(self, index: int, position: int) -> int:
        cuts, states = self._strips[index]
        self._cuts.insert(index + 1, position)
        self._strips.insert(index + 1, (cuts.copy(), states.copy()))
        return index + 1

    def _halve(self, across: bool) -> None:
        """Halve the extent, not the list, so that the depth is logarithmic in whatever order cuts are made."""
        cuts = self._strips[0][0] if across else self._cuts
        middle = (cuts[0] + cuts[-1]) // 2
        below, above = Hazards(0, self._depth), Hazards(0, self._depth)
        if across:
            below._depth, above._depth = middle - cuts[0], cuts[-1] - middle
            below._cuts, above._cuts = self._cuts, self._cuts.copy()
            places = [(strip, _isolate_cells(*strip, middle, middle)[0]) for strip in self._strips]
            below._strips = [(cuts[: at + 1], states[:at]) for (cuts, states), at in places]
            above._strips = [(cuts[at:], states[at:]) for (cuts, states), at in places]
        else:
            at = self._isolate(cuts[0], middle)[1]
            below._cuts, below._strips = cuts[: at + 1], self._strips[:at]
            above._cuts, above._strips = cuts[at:], self._strips[at:]
        self._halves, self._cuts, self._strips = (across, middle, below, above), [], []

    def _parts(self, start: int, end: int, low: int, high: int) -> list[tuple[Hazards, Rectangle]]:
        """The planes that are not halved and that a rectangle meets, each with its part of the rectangle."""
        plane = self
        while plane._halves:
            across, middle, below, above = plane._halves
            if (high if across else end) <= middle:
                plane = below
            elif (low if across else start) >= middle:
                plane = above
            elif across:
                return below._parts(start, end, low, middle) + above._parts(start, end, middle, high)
            else:
                return below._parts(start, middle, low, high) + above._parts(middle, end, low, high)
        return [(plane, (start, end, low, high))]


def _isolate_cells(cuts: list[int], states: list[_State], low: int, high: int) -> tuple[int, int]:
    ends = []
    for position in (low, high):
        index = bisect_right(cuts, position) - 1
        if cuts[index] != position:
            index += 1
            cuts.insert(index, position)
            states.insert(index, states[index - 1])
        ends.append(index)
    return ends[0], ends[1]
