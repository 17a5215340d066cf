"""RAW, WAR and WAW hazard tracking over a two-dimensional address space."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import TypeAlias

from nki_compiler.passes.analysis.footprints import Rectangle

_MAX_CELLS_PER_READ = 64
"""A read of more cells than this is also recorded as a write, which merges the cells.

Later reads then depend on that read and not on each writer. This is conservative, and keeps the analysis linear when a
tile is written in many slices and read whole.
"""

_MAX_LIST_LENGTH = 4096
"""A tracker splits in two when one of its lists grows past this length, since list insertion takes linear time."""

_Readers: TypeAlias = "tuple[int, _Readers] | None"
"""A linked list of readers, latest first. Cells can share its tail."""
_State: TypeAlias = tuple[int, _Readers]
"""A cell's last writer, or -1, and its readers since that write."""
_Strip: TypeAlias = tuple[list[int], list[_State]]
"""The boundaries of a strip's cells, and their states. That list is emptied when the strip is split or merged."""
_UNTOUCHED: _State = (-1, None)


@dataclass(slots=True)
class _Split:
    """The two halves of a tracker that has grown too large."""

    on_second_axis: bool
    middle: int
    below: Hazards
    above: Hazards


class Hazards:
    """Tracks the last writer of each address, and its readers since that write.

    Feed it numbered accesses in program order, each as a rectangle. It reports the earlier accesses that conflict.
    The address space is divided into strips along the first axis, and each strip into cells along the second.
    A write merges the cells that it covers.
    """

    __slots__ = ("_bounds", "_depth", "_split", "_strips")

    def __init__(self, length: int, depth: int) -> None:
        """The address space is `range(length)` on the first axis and `range(depth)` on the second."""
        self._depth = depth
        self._bounds = [0, length]
        self._strips: list[_Strip] = [([0, depth], [_UNTOUCHED])]
        self._split: _Split | None = None

    def read(self, start: int, end: int, low: int, high: int, reader: int, writers: list[int]) -> None:
        """Record a read, and append the accesses that wrote its data to `writers`."""
        if self._split:
            for tracker, part in self._parts(start, end, low, high):
                tracker.read(*part, reader, writers)
            return
        first, last = self._isolate(start, end)
        if last - first == 1 and high - low == self._depth and len(states := self._strips[first][1]) == 1:
            writer, readers = states[0]  # The usual case: a tile that was written whole is read whole.
            if writer >= 0:
                writers.append(writer)
            states[0] = (writer, (reader, readers))
            if len(self._strips) > _MAX_LIST_LENGTH:
                self._halve(False)
            return
        touched, whole, too_long = 0, high - low == self._depth, False
        for bounds, states in self._strips[first:last]:
            cells = range(len(states)) if whole else range(*_isolate_cells(bounds, states, low, high))
            for cell in cells:
                writer, readers = states[cell]
                if writer >= 0:
                    writers.append(writer)
                states[cell] = (writer, (reader, readers))
            touched += len(cells)
            too_long |= len(states) > _MAX_LIST_LENGTH
        if touched > _MAX_CELLS_PER_READ:
            self.write(start, end, low, high, reader, writers)
        elif too_long or len(self._strips) > _MAX_LIST_LENGTH:
            self._halve(too_long)

    def write(self, start: int, end: int, low: int, high: int, writer: int, earlier: list[int]) -> list[_State]:
        """Record a write, and append the writers and readers of the data that it replaces to `earlier`.

        Returns the states of the strip that the rectangle now is. That list is empty if it is not exactly a strip.
        """
        if self._split:
            for tracker, part in self._parts(start, end, low, high):
                tracker.write(*part, writer, earlier)
            return []
        first, last = self._isolate(start, end)
        strips, whole, too_long = self._strips, high - low == self._depth, False
        for bounds, states in strips[first:last]:
            if whole:
                replaced = states
            else:
                top, bottom = _isolate_cells(bounds, states, low, high)
                replaced = states[top:bottom]
                states[top:bottom] = [(writer, None)]
                del bounds[top + 1 : bottom]
                too_long |= len(states) > _MAX_LIST_LENGTH
            for previous, readers in replaced:
                if previous >= 0:
                    earlier.append(previous)
                while readers is not None:
                    reader, readers = readers
                    earlier.append(reader)
            if whole:
                states.clear()
        merged: list[_State] = []
        if whole:
            merged.append((writer, None))
            strips[first:last] = [([low, high], merged)]
            del self._bounds[first + 1 : last]
        if too_long or len(strips) > _MAX_LIST_LENGTH:
            self._halve(too_long)
        return merged

    def _isolate(self, start: int, end: int) -> tuple[int, int]:
        """Split the strips at both ends of a range, and return the index range of the strips inside it."""
        bounds = self._bounds
        first = bisect_right(bounds, start) - 1
        if bounds[first] != start:
            first = self._split_strip(first, start)
        if bounds[first + 1] == end:
            return first, first + 1
        last = bisect_right(bounds, end, first) - 1
        return first, last if bounds[last] == end else self._split_strip(last, end)

    def _split_strip(self, index: int, position: int) -> int:
        bounds, states = self._strips[index]
        self._bounds.insert(index + 1, position)
        self._strips[index : index + 1] = (bounds, states.copy()), (bounds.copy(), states.copy())
        states.clear()
        return index + 1

    def _halve(self, on_second_axis: bool) -> None:
        """Split at the middle address, not the middle list entry, so the tree's depth is logarithmic for any order."""
        bounds = self._strips[0][0] if on_second_axis else self._bounds
        middle = (bounds[0] + bounds[-1]) // 2
        below, above = Hazards(0, self._depth), Hazards(0, self._depth)
        if on_second_axis:
            below._depth, above._depth = middle - bounds[0], bounds[-1] - middle
            below._bounds, above._bounds = self._bounds, self._bounds.copy()
            indexed = [(strip, _isolate_cells(*strip, middle, middle)[0]) for strip in self._strips]
            below._strips = [(bounds[: at + 1], states[:at]) for (bounds, states), at in indexed]
            above._strips = [(bounds[at:], states[at:]) for (bounds, states), at in indexed]
            for _, states in self._strips:
                states.clear()
        else:
            at = self._isolate(bounds[0], middle)[1]
            below._bounds, below._strips = bounds[: at + 1], self._strips[:at]
            above._bounds, above._strips = bounds[at:], self._strips[at:]
        self._split, self._bounds, self._strips = _Split(on_second_axis, middle, below, above), [], []

    def _parts(self, start: int, end: int, low: int, high: int) -> list[tuple[Hazards, Rectangle]]:
        """The leaf trackers that a rectangle overlaps, each with its part of the rectangle."""
        tracker = self
        while split := tracker._split:
            middle, below, above = split.middle, split.below, split.above
            if (high if split.on_second_axis else end) <= middle:
                tracker = below
            elif (low if split.on_second_axis else start) >= middle:
                tracker = above
            elif split.on_second_axis:
                return below._parts(start, end, low, middle) + above._parts(start, end, middle, high)
            else:
                return below._parts(start, middle, low, high) + above._parts(middle, end, low, high)
        return [(tracker, (start, end, low, high))]


class TrackedRectangle:
    """A rectangle of a tracker that is accessed again and again, such as a tile that is read and written whole.

    After a write the rectangle is one cell. For as long as it stays one, an access needs no search.
    """

    __slots__ = ("_hazards", "_rectangle", "_states")

    def __init__(self, hazards: Hazards, rectangle: Rectangle) -> None:
        self._hazards, self._rectangle = hazards, rectangle
        self._states: list[_State] = []

    def read(self, reader: int, writers: list[int]) -> None:
        if len(states := self._states) != 1:
            self._hazards.read(*self._rectangle, reader, writers)
            return
        writer, readers = states[0]
        writers.append(writer)
        states[0] = (writer, (reader, readers))

    def write(self, writer: int, earlier: list[int]) -> None:
        if len(states := self._states) != 1:
            self._states = self._hazards.write(*self._rectangle, writer, earlier)
            return
        previous, readers = states[0]
        earlier.append(previous)
        while readers is not None:
            reader, readers = readers
            earlier.append(reader)
        states[0] = (writer, None)


def _isolate_cells(bounds: list[int], states: list[_State], low: int, high: int) -> tuple[int, int]:
    """Split a strip's cells at both ends of a range, and return the index range of the cells inside it."""
    ends = []
    for position in (low, high):
        index = bisect_right(bounds, position) - 1
        if bounds[index] != position:
            index += 1
            bounds.insert(index, position)
            states.insert(index, states[index - 1])
        ends.append(index)
    return ends[0], ends[1]
