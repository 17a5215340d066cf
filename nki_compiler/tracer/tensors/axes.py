"""`Axis`, one dim of a grid: the tiles selected along it, and their grouping into blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    """One dim of a grid. The tile at `start` covers the source's elements up to `min(start + tile, end)`."""

    starts: Sequence[int]
    """The first element of each tile, ascending. It is a range unless a strided slice of blocks left uneven gaps."""
    end: int
    tile: int
    block: int = 1
    """The number of tiles per coordinate."""
    is_indexable: bool = True
    """Whether the dim can still be indexed. An int index consumes it."""

    @staticmethod
    def over(extent: int, tile: int) -> Axis:
        return Axis(range(0, extent, tile), extent, tile)

    @property
    def length(self) -> int:
        """The number of coordinates."""
        return -(-len(self.starts) // self.block)

    @property
    def last_size(self) -> int:
        return min(self.tile, self.end - self.starts[-1])

    @property
    def elements(self) -> int:
        return (len(self.starts) - 1) * self.tile + self.last_size

    @property
    def is_dense(self) -> bool:
        return self.starts[-1] - self.starts[0] == (len(self.starts) - 1) * self.tile

    @property
    def coordinate_step(self) -> int:
        """The distance between consecutive coordinates, in elements of the source."""
        if self.length > 1:
            return self.starts[self.block] - self.starts[0]
        return self.block * (self.starts.step if isinstance(self.starts, range) else self.tile)

    def select(self, coordinates: range) -> Axis:
        block = self.block
        if block == 1:
            return self._replace(starts=self.starts[coordinates.start : coordinates.stop : coordinates.step])
        if coordinates.step == 1 or len(coordinates) == 1:
            return self._replace(starts=self.starts[coordinates[0] * block : (coordinates[-1] + 1) * block])
        return self._replace(
            starts=tuple(at for index in coordinates for at in self.starts[index * block : (index + 1) * block])
        )

    def retile(self, tile: int) -> Axis:
        """Return the same elements in tiles of another size. Raises ValueError if a tile would span a gap."""
        end = self.starts[-1] + self.last_size
        if self.is_dense:
            return Axis(range(self.starts[0], end, tile), end, tile)
        runs: list[list[int]] = []
        for start in self.starts:
            if not runs or runs[-1][1] != start:
                runs.append([start, start])
            runs[-1][1] = min(start + self.tile, end)
        if any((stop - start) % tile for start, stop in runs[:-1]):
            raise ValueError(f"tiles of {tile} would span the gaps between the selected tiles of {self.tile}")
        return Axis(tuple(at for start, stop in runs for at in range(start, stop, tile)), end, tile)

    def as_pattern(self) -> list[tuple[int, int]] | None:
        """Return the (distance, count) pairs that enumerate `starts`, outermost first, or None if none do."""
        starts, levels = self.starts, []
        while len(starts) > 1:
            distance = starts[1] - starts[0]
            count = len(starts)
            if not isinstance(starts, range):
                count = next((n for n in range(2, count) if starts[n] - starts[n - 1] != distance), count)
                is_regular = all(at == starts[n - n % count] + n % count * distance for n, at in enumerate(starts))
                if len(starts) % count or not is_regular:
                    return None
            levels.append((distance, count))
            starts = starts[::count]
        return levels[::-1]
