"""Exact sets of bytes, on a grid that is only as fine as those sets need.

Each set is some runs of partitions times some runs of addresses; HBM has one partition. The edges of all runs cut
each axis into cells, so a table with one entry a cell is exact to the byte, and small however large the tensors are.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.forms import Access, Dims

MOST_RUNS = 1 << 22
"""A pattern of more runs counts as all that it spans, which can only add conflicts."""


class Runs(NamedTuple):
    """`length` positions from each point that `dims` reaches from `first`. All steps are positive."""

    first: int
    length: int
    dims: Dims = ()

    @staticmethod
    def of(first: int, length: int, dims: Iterable[tuple[int, int]]) -> Runs:
        moving = [(step, count) for step, count in dims if step and count > 1]
        first += sum(step * (count - 1) for step, count in moving if step < 0)
        rising = sorted((abs(step), count) for step, count in moving)
        while rising and (rising[0][0] <= length or prod(count for _, count in rising) > MOST_RUNS):
            step, count = rising.pop(0)
            length += step * (count - 1)
        return Runs(first, length, tuple(rising))

    @property
    def end(self) -> int:
        return self.first + self.length + sum(step * (count - 1) for step, count in self.dims)

    def starts(self) -> NDArray[np.int64]:
        starts = np.array([self.first], np.int64)
        for step, count in self.dims:
            starts = np.add.outer(step * np.arange(count), starts).ravel()
        return starts


class Region(NamedTuple):
    space: str
    partitions: Runs
    addresses: Runs

    @staticmethod
    def of_tensor(tensor: Tensor) -> Region:
        buffer, addresses = tensor.buffer, Runs(tensor.address, tensor.buffer.bytes)
        if buffer.on_chip:
            return Region(buffer.memory, Runs(tensor.partition, buffer.partitions), addresses)
        return Region("hbm", Runs(0, 1), addresses)

    @staticmethod
    def of_access(access: Access, address: int, tensor: Tensor) -> Region:
        """What an operand may touch: with anything that is known only at run time, all of its tensor."""
        if not access.is_static:
            return Region.of_tensor(tensor)
        space, partitions, (first, length, dims) = _at_zero(access)
        return Region(space, partitions, Runs(address + first, length, dims))


@lru_cache(maxsize=4096)
def _at_zero(access: Access) -> Region:
    size = access.dtype.size
    addresses = Runs.of(0, size, [(step * size, count) for step, count in access.dims[access.on_chip :]])
    if access.on_chip:
        return Region(access.memory, Runs.of(access.partition, 1, access.dims[:1]), addresses)
    return Region("hbm", Runs(0, 1), addresses)


def clusters(regions: Iterable[Region]) -> Iterator[list[Region]]:
    """The regions in groups, such that no two of different groups share a byte."""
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


def grid(regions: Sequence[Region]) -> tuple[tuple[int, int], dict[Region, tuple[Any, Any]]]:
    """The shape of a table for regions of one space, and the NumPy index of each region in it."""
    height, rows = _axis({region.partitions for region in regions})
    width, columns = _axis({region.addresses for region in regions})
    indices = {}
    for region in regions:
        row, column = rows[region.partitions], columns[region.addresses]
        indices[region] = (
            (row, column) if isinstance(row, slice) or isinstance(column, slice) else (row[:, None], column)
        )
    return (height, width), indices


def _axis(all_runs: set[Runs]) -> tuple[int, dict[Runs, Any]]:
    scattered = {runs: runs.starts() for runs in all_runs if runs.dims}
    whole = [runs for runs in all_runs if not runs.dims]
    ends = np.array([(runs.first, runs.end) for runs in whole], np.int64).reshape(-1, 2)
    others = (edge for runs, starts in scattered.items() for edge in (starts, starts + runs.length))
    edges = np.unique(np.concatenate([ends.ravel(), *others]))
    cells: dict[Runs, Any] = {runs: slice(*pair) for runs, pair in zip(whole, edges.searchsorted(ends).tolist())}
    for runs, starts in scattered.items():
        low = edges.searchsorted(starts)
        counts = edges.searchsorted(starts + runs.length) - low
        cells[runs] = np.repeat(low - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return len(edges) - 1, cells
