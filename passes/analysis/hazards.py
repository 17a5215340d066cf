"""Who last wrote, and who has since read, each part of a two-dimensional memory."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any, TypeAlias

_FAR = 1 << 80
_FRAGMENTS = 64
"""A read of more cells than this joins them into one, so that the next such read is cheap. That one then depends
on it, which is safe, and keeps the analysis linear where a tile is written in slices and read whole."""

_State: TypeAlias = tuple[int, Any]
"""The last writer, or -1, and the readers since, as nested (reader, earlier readers) pairs that cells can share."""
_Strip: TypeAlias = tuple[list[int], list[_State]]
_UNTOUCHED: _State = (-1, None)


class Hazards:
    """Accesses are told in order, each as a rectangle and a number, and learn the numbers of those they conflict with.

    The plane is cut into strips along the first range of a rectangle, and each strip into cells along the second.
    A write makes one cell of all that it covers.
    """

    __slots__ = ("_cuts", "_depth", "_strips")

    def __init__(self, depth: int) -> None:
        """`depth` is the end of the second range: the partitions on chip, the bytes of a row in HBM."""
        self._depth = depth
        self._cuts = [-_FAR, _FAR]
        self._strips: list[_Strip] = [([0, depth], [_UNTOUCHED])]

    def read(self, start: int, end: int, low: int, high: int, reader: int, writers: list[int]) -> None:
        """Add to `writers` those whose values this read sees."""
        first, last = self._isolate(start, end)
        touched = 0
        for cuts, states in self._strips[first:last]:
            cells = range(len(states)) if high - low == self._depth else range(*_isolate_cells(cuts, states, low, high))
            for cell in cells:
                writer, readers = states[cell]
                if writer >= 0:
                    writers.append(writer)
                states[cell] = (writer, (reader, readers))
                touched += 1
        if touched > _FRAGMENTS:
            self.write(start, end, low, high, reader, writers)

    def write(self, start: int, end: int, low: int, high: int, writer: int, earlier: list[int]) -> None:
        """Add to `earlier` the writers and readers of what this write replaces."""
        first, last = self._isolate(start, end)
        strips, whole = self._strips, high - low == self._depth
        for cuts, states in strips[first:last]:
            if whole:
                replaced = states
            else:
                top, bottom = _isolate_cells(cuts, states, low, high)
                replaced = states[top:bottom]
                states[top:bottom] = [(writer, None)]
                del cuts[top + 1 : bottom]
            for previous, readers in replaced:
                if previous >= 0:
                    earlier.append(previous)
                while readers is not None:
                    reader, readers = readers
                    earlier.append(reader)
        if whole:
            strips[first:last] = [([0, high], [(writer, None)])]
            del self._cuts[first + 1 : last]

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
        index += 1
        self._cuts[index:index] = (position,)  # unlike `insert`, this moves the rest of a long list in one block
        self._strips[index:index] = ((cuts.copy(), states.copy()),)
        return index


def _isolate_cells(cuts: list[int], states: list[_State], low: int, high: int) -> tuple[int, int]:
    ends = []
    for position in (low, high):
        index = bisect_right(cuts, position) - 1
        if cuts[index] != position:
            index += 1
            cuts[index:index] = (position,)
            states[index:index] = (states[index - 1],)
        ends.append(index)
    return ends[0], ends[1]
