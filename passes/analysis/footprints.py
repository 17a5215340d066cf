"""The memory that an access touches: as rectangles for dependences, and as exact sets on chip."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import prod
from typing import TypeAlias

from nki_compiler.target.forms import Access

Rectangle: TypeAlias = tuple[int, int, int, int]
"""Two half-open ranges. On chip they are bytes, then partitions. In HBM they are rows, then bytes of a row."""

MAX_PIECES = 16
"""A strided set of more pieces than this stands as its bounds, which can only add dependences."""


def _sorted_dims(dims: Iterable[tuple[int, int]], scale: int = 1) -> tuple[int, list[tuple[int, int]]]:
    """The lowest offset that the dims reach, and those that move, with positive steps, shortest step first."""
    moving = [(step * scale, count) for step, count in dims if step and count > 1]
    lowest = sum(step * (count - 1) for step, count in moving if step < 0)
    return lowest, sorted((abs(step), count) for step, count in moving)


def _first_run(width: int, dims: list[tuple[int, int]]) -> tuple[int, list[tuple[int, int]]]:
    """Widen a run by the dims that leave no gap, and give it with the other dims."""
    for index, (step, count) in enumerate(dims):
        if step > width:
            return width, dims[index:]
        width += step * (count - 1)
    return width, []


def _runs(start: int, width: int, dims: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The ranges that a run covers as it repeats along sorted dims."""
    width, dims = _first_run(width, dims)
    while prod(count for _, count in dims) > MAX_PIECES:
        width, dims = _first_run(width + dims[0][0] * (dims[0][1] - 1), dims[1:])
    starts = [start]
    for step, count in dims:
        starts = [first + step * index for index in range(count) for first in starts]
    return [(first, first + width) for first in starts]


@lru_cache(maxsize=1 << 14)
def rectangles_on_chip(access: Access) -> tuple[Rectangle, ...]:
    """What a static access covers at offset 0."""
    lowest, dims = _sorted_dims(access.dims[1:], access.dtype.size)
    first, partition_dims = _sorted_dims(access.dims[:1])
    partitions = _runs(access.partition + first, 1, partition_dims)
    return tuple((*run, *band) for run in _runs(lowest, access.dtype.size, dims) for band in partitions)


@lru_cache(maxsize=1 << 14)
def natural_pitch(access: Access) -> int:
    """The row length in bytes at which an HBM access is one rectangle, or a few. 0 if it is contiguous."""
    _, dims = _first_run(access.dtype.size, _sorted_dims(access.dims, access.dtype.size)[1])
    return dims[0][0] if dims else 0


@lru_cache(maxsize=1 << 14)
def _shape_in_hbm(access: Access, pitch: int) -> tuple[int, tuple[Rectangle, ...]]:
    """The bytes of a row that an access spans, and its rectangles from its lowest byte."""
    _, dims = _sorted_dims(access.dims, access.dtype.size)
    columns = _runs(0, access.dtype.size, [dim for dim in dims if dim[0] % pitch])
    rows = _runs(0, 1, [(step // pitch, count) for step, count in dims if step % pitch == 0])
    return max(end for _, end in columns), tuple((*band, *run) for band in rows for run in columns)


def rectangles_in_hbm(access: Access, offset: int, pitch: int) -> list[Rectangle]:
    """What a static access covers of a tensor that is seen as rows of `pitch` bytes."""
    width, rectangles = _shape_in_hbm(access, pitch)
    row, column = divmod(offset + access.span[0], pitch)
    if column + width <= pitch:
        return [(row + top, row + bottom, column + left, column + right) for top, bottom, left, right in rectangles]
    last_row, end = divmod(offset + access.span[1], pitch)
    pieces = [(row, row + 1, column, pitch), (row + 1, last_row, 0, pitch), (last_row, last_row + 1, 0, end)]
    return [piece for piece in pieces if piece[0] < piece[1] and piece[2] < piece[3]]


def _repeated(mask: int, step: int, count: int) -> int:
    done = 1
    while done < count:
        more = min(done, count - done)
        mask |= mask << (step * more)
        done += more
    return mask


@lru_cache(maxsize=1 << 10)
def _masks(access: Access) -> tuple[int, int, int]:
    first, partition_dims = _sorted_dims(access.dims[:1])
    lowest, dims = _sorted_dims(access.dims[1:], access.dtype.size)
    partitions, columns = 1 << max(access.partition + first, 0), (1 << access.dtype.size) - 1
    for step, count in partition_dims:
        partitions = _repeated(partitions, step, count)
    for step, count in dims:
        columns = _repeated(columns, step, count)
    return partitions, columns, lowest


def masks_on_chip(access: Access, offset: int) -> tuple[int, int]:
    """The partitions and the bytes of a static access that lies inside its tile, each as the bits of an int."""
    partitions, columns, lowest = _masks(access)
    return partitions, columns << max(offset + lowest, 0)


class Coverage:
    """An exact set of bytes of one tile, such as those written so far. Accesses must be static and inside the tile."""

    def __init__(self) -> None:
        self._bands = {-1: 0}
        """The bytes that the set holds in each of some disjoint sets of partitions, all as bit masks."""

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
