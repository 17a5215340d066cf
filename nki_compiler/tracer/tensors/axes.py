"""One dim of a grid: which tiles along it are selected, and how they are grouped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    """The tile at `start` covers the source's elements from there to `min(start + tile, end)`."""

    starts: Sequence[int]
    """Rising. A range, unless a stepped slice of blocks left uneven gaps."""
    end: int
    tile: int
    block: int = 1
    """Tiles for each coordinate."""
    is_open: bool = True
    """It still takes a coordinate."""

    @staticmethod
    def over(extent: int, tile: int) -> Axis:
        return Axis(range(0, extent, tile), extent, tile)

    @property
    def cells(self) -> int:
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
    def cell_step(self) -> int:
        """Source elements from one coordinate to the next."""
        if self.cells > 1:
            return self.starts[self.block] - self.starts[0]
        return self.block * (self.starts.step if isinstance(self.starts, range) else self.tile)

    def selected(self, cells: range) -> Axis:
        block = self.block
        if block == 1:
            return self._replace(starts=self.starts[cells.start : cells.stop : cells.step])
        if cells.step == 1 or len(cells) == 1:
            return self._replace(starts=self.starts[cells[0] * block : (cells[-1] + 1) * block])
        return self._replace(
            starts=tuple(at for cell in cells for at in self.starts[cell * block : (cell + 1) * block])
        )

    def retiled(self, tile: int) -> Axis:
        """The same elements in tiles of another size. Raises ValueError if a tile would span a gap."""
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

    def levels(self) -> list[tuple[int, int]] | None:
        """The (distance, count) pairs that step through the starts, outermost first; None if no pattern does."""
        starts, levels = self.starts, []
        while len(starts) > 1:
            distance = starts[1] - starts[0]
            count = len(starts)
            if not isinstance(starts, range):
                count = next((n for n in range(2, count) if starts[n] - starts[n - 1] != distance), count)
                evenly = all(at == starts[n - n % count] + n % count * distance for n, at in enumerate(starts))
                if len(starts) % count or not evenly:
                    return None
            levels.append((distance, count))
            starts = starts[::count]
        return levels[::-1]
