"""Memory footprints of accesses: rectangles for dependence analysis, and exact byte sets for on-chip tiles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import prod
from typing import TypeAlias

from nki_compiler.target.forms import Access

Rectangle: TypeAlias = tuple[int, int, int, int]
"""`(start, end, low, high)`: a half-open range on each of two axes.

On chip the axes are bytes and partitions. In HBM they are rows and the bytes of a row. It is a plain tuple because one
is built for every HBM access, and a named tuple takes several times as long to build.
"""

MAX_RUNS = 16
"""A strided access of more contiguous runs than this is over-approximated, which can only add dependences."""


def _sorted_dims(dims: Iterable[tuple[int, int]], scale: int = 1) -> tuple[int, list[tuple[int, int]]]:
    """The lowest offset that the dims address, and the non-trivial dims with positive steps, smallest step first."""
    moving = [(step * scale, count) for step, count in dims if step and count > 1]
    lowest = sum(step * (count - 1) for step, count in moving if step < 0)
    return lowest, sorted((abs(step), count) for step, count in moving)


def _merge_contiguous(width: int, dims: list[tuple[int, int]]) -> tuple[int, list[tuple[int, int]]]:
    """Merge the dims that leave no gap into a contiguous run. Returns the run's width and the remaining dims."""
    for index, (step, count) in enumerate(dims):
        if step > width:
            return width, dims[index:]
        width += step * (count - 1)
    return width, []


def _runs(start: int, width: int, dims: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The ranges that a run covers as it repeats along sorted dims."""
    width, dims = _merge_contiguous(width, dims)
    while prod(count for _, count in dims) > MAX_RUNS:
        width, dims = _merge_contiguous(width + dims[0][0] * (dims[0][1] - 1), dims[1:])
    starts = [start]
    for step, count in dims:
        starts = [first + step * index for index in range(count) for first in starts]
    return [(first, first + width) for first in starts]


@lru_cache(maxsize=1 << 14)
def rectangles_on_chip(access: Access) -> tuple[Rectangle, ...]:
    """The footprint of a static on-chip access at offset 0."""
    lowest, dims = _sorted_dims(access.dims[1:], access.dtype.size)
    first, partition_dims = _sorted_dims(access.dims[:1])
    partitions = _runs(access.partition + first, 1, partition_dims)
    return tuple((*run, *band) for run in _runs(lowest, access.dtype.size, dims) for band in partitions)


@lru_cache(maxsize=1 << 14)
def natural_pitch(access: Access) -> int:
    """The row length in bytes at which an HBM access is one rectangle, or a few. 0 if it is contiguous."""
    _, dims = _merge_contiguous(access.dtype.size, _sorted_dims(access.dims, access.dtype.size)[1])
    return dims[0][0] if dims else 0


@lru_cache(maxsize=1 << 14)
def _shape_in_hbm(access: Access, pitch: int) -> tuple[int, tuple[Rectangle, ...]]:
    """The width in bytes that an access spans within a row, and its rectangles relative to its lowest byte."""
    _, dims = _sorted_dims(access.dims, access.dtype.size)
    columns = _runs(0, access.dtype.size, [dim for dim in dims if dim[0] % pitch])
    rows = _runs(0, 1, [(step // pitch, count) for step, count in dims if step % pitch == 0])
    return max(end for _, end in columns), tuple((*band, *run) for band in rows for run in columns)


def rectangles_in_hbm(access: Access, offset: int, pitch: int) -> list[Rectangle]:
    """The footprint of a static access to an HBM tensor that is viewed as rows of `pitch` bytes."""
    width, rectangles = _shape_in_hbm(access, pitch)
    row, column = divmod(offset + access.span[0], pitch)
    if column + width <= pitch:
        return [(row + top, row + bottom, column + left, column + right) for top, bottom, left, right in rectangles]
    last_row, end = divmod(offset + access.span[1], pitch)
    parts = [(row, row + 1, column, pitch), (row + 1, last_row, 0, pitch), (last_row, last_row + 1, 0, end)]
    return [(top, bottom, left, right) for top, bottom, left, right in parts if top < bottom and left < right]


def _repeated(mask: int, step: int, count: int) -> int:
    """The union of `count` copies of a bit mask, `step` bits apart."""
    done = 1
    while done < count:
        more = min(done, count - done)
        mask |= mask << (step * more)
        done += more
    return mask


@lru_cache(maxsize=1 << 10)
def _masks(access: Access) -> tuple[int, int, int]:
    """The partition mask of an access, its byte mask from its lowest byte, and the offset of that byte."""
    first, partition_dims = _sorted_dims(access.dims[:1])
    lowest, dims = _sorted_dims(access.dims[1:], access.dtype.size)
    partitions, columns = 1 << max(access.partition + first, 0), (1 << access.dtype.size) - 1
    for step, count in partition_dims:
        partitions = _repeated(partitions, step, count)
    for step, count in dims:
        columns = _repeated(columns, step, count)
    return partitions, columns, lowest


def masks_on_chip(access: Access, offset: int) -> tuple[int, int]:
    """Bit masks of the partitions and of the bytes that a static, in-bounds access touches."""
    partitions, columns, lowest = _masks(access)
    return partitions, columns << max(offset + lowest, 0)


class Coverage:
    """An exact set of bytes of one tile, such as those written so far. Accesses must be static and inside the tile."""

    def __init__(self) -> None:
        self._bands = {-1: 0}
        """Maps disjoint partition masks to the mask of the bytes that the set holds in those partitions."""

    def add(self, access: Access, offset: int) -> None:
        partitions, columns = masks_on_chip(access, offset)
        bands: dict[int, int] = {}
        for band, held in self._bands.items():
            if band & partitions:
                bands[band & partitions] = held | columns
            if band & ~partitions:
                bands[band & ~partitions] = held
        self._bands = bands

    def missing(self, access: Access, offset: int) -> Iterator[tuple[int, int]]:
        """The parts of an access that are not in the set, as masks of partitions and of bytes."""
        partitions, columns = masks_on_chip(access, offset)
        for band, held in self._bands.items():
            if band & partitions and columns & ~held:
                yield band & partitions, columns & ~held

    def covers(self, access: Access, offset: int) -> bool:
        return next(self.missing(access, offset), None) is None

    def overlaps(self, access: Access, offset: int) -> bool:
        partitions, columns = masks_on_chip(access, offset)
        return any(band & partitions and held & columns for band, held in self._bands.items())
