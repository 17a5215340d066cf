"""Memory regions as exact sets of bytes, and coordinate compression for tables that they index.

A region is the product of a set of partitions and a set of addresses. HBM counts as one partition. Coordinate
compression splits each axis into cells at the boundaries of all regions, so a table with one entry for each cell is
exact to the byte, and its size does not depend on the size of the tensors.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.forms import Access, Dims

MAX_INTERVALS = 1 << 22
"""A pattern with more intervals than this is widened to cover its gaps, which can only add conflicts."""

AxisIndex: TypeAlias = slice | NDArray[np.int64]
"""A NumPy index of the cells along one axis of a table."""


class StridedIntervals(NamedTuple):
    """Intervals of one `length`, which start at `first` plus each offset of the pattern `dims`. Steps are positive."""

    first: int
    length: int
    dims: Dims = ()

    @staticmethod
    def of(first: int, length: int, dims: Iterable[tuple[int, int]]) -> StridedIntervals:
        """Normalize a pattern: make its steps positive, and merge intervals that touch or overlap."""
        strided = [(step, count) for step, count in dims if step and count > 1]
        first += sum(step * (count - 1) for step, count in strided if step < 0)
        by_step = sorted((abs(step), count) for step, count in strided)
        while by_step and (by_step[0][0] <= length or prod(count for _, count in by_step) > MAX_INTERVALS):
            step, count = by_step.pop(0)
            length += step * (count - 1)
        return StridedIntervals(first, length, tuple(by_step))

    @property
    def end(self) -> int:
        return self.first + self.length + sum(step * (count - 1) for step, count in self.dims)

    def starts(self) -> NDArray[np.int64]:
        starts = np.array([self.first], np.int64)
        for step, count in self.dims:
            starts = np.add.outer(step * np.arange(count), starts).ravel()
        return starts


class Region(NamedTuple):
    """A set of bytes in SBUF, PSUM or HBM."""

    space: str
    partitions: StridedIntervals
    addresses: StridedIntervals

    @staticmethod
    def of_tensor(tensor: Tensor) -> Region:
        buffer, addresses = tensor.buffer, StridedIntervals(tensor.address, tensor.buffer.bytes)
        if buffer.on_chip:
            return Region(buffer.memory, StridedIntervals(tensor.partition, buffer.partitions), addresses)
        return Region("hbm", StridedIntervals(0, 1), addresses)

    @staticmethod
    def of_access(access: Access, address: int, tensor: Tensor) -> Region:
        """The bytes that an operand may touch. One with a run-time offset, step or count covers its whole tensor."""
        if not access.is_static:
            return Region.of_tensor(tensor)
        space, partitions, (first, length, dims) = _region_at_address_zero(access)
        return Region(space, partitions, StridedIntervals(address + first, length, dims))


@lru_cache(maxsize=4096)
def _region_at_address_zero(access: Access) -> Region:
    size = access.dtype.size
    addresses = StridedIntervals.of(0, size, [(step * size, count) for step, count in access.dims[access.on_chip :]])
    if access.on_chip:
        return Region(access.memory, StridedIntervals.of(access.partition, 1, access.dims[:1]), addresses)
    return Region("hbm", StridedIntervals(0, 1), addresses)


def alias_groups(regions: Iterable[Region]) -> Iterator[list[Region]]:
    """Group the regions so that two regions of different groups never share a byte."""
    group: list[Region] = []
    end = 0
    for region in sorted(regions, key=lambda region: (region.space, region.addresses.first)):
        if group and (region.space != group[0].space or region.addresses.first >= end):
            yield group
            group, end = [], 0
        group.append(region)
        end = max(end, region.addresses.end)
    if group:
        yield group


def compress_coordinates(
    regions: Sequence[Region],
) -> tuple[tuple[int, int], dict[Region, tuple[AxisIndex, AxisIndex]]]:
    """Return the shape of a table for regions of one memory space, and the NumPy index of each region in it."""
    height, rows = _compress_axis({region.partitions for region in regions})
    width, columns = _compress_axis({region.addresses for region in regions})
    indices = {}
    for region in regions:
        row, column = rows[region.partitions], columns[region.addresses]
        indices[region] = (
            (row, column) if isinstance(row, slice) or isinstance(column, slice) else (row[:, None], column)
        )
    return (height, width), indices


def _compress_axis(sets: set[StridedIntervals]) -> tuple[int, dict[StridedIntervals, AxisIndex]]:
    """Return the number of cells on one axis, and the cells that each set covers."""
    strided = {intervals: intervals.starts() for intervals in sets if intervals.dims}
    contiguous = [intervals for intervals in sets if not intervals.dims]
    bounds = np.array([(intervals.first, intervals.end) for intervals in contiguous], np.int64).reshape(-1, 2)
    strided_bounds = (edge for intervals, starts in strided.items() for edge in (starts, starts + intervals.length))
    edges = np.unique(np.concatenate([bounds.ravel(), *strided_bounds]))
    cells: dict[StridedIntervals, AxisIndex] = {
        intervals: slice(*pair) for intervals, pair in zip(contiguous, edges.searchsorted(bounds).tolist())
    }
    for intervals, starts in strided.items():
        low = edges.searchsorted(starts)
        counts = edges.searchsorted(starts + intervals.length) - low
        cells[intervals] = np.repeat(low - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return len(edges) - 1, cells
