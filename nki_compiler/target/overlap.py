"""Finds the elements that one access pattern visits more than once."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nki_compiler.target.forms import Access


class Repeats(NamedTuple):
    """How the positions of an access, in row-major order, map to the distinct elements that it touches."""

    elements: NDArray[Any]
    """The element at each position."""
    rounds: list[NDArray[Any]]
    """The positions of the first visit to each element, then those of the second visits, and so on."""


@lru_cache(maxsize=16)
def repeats_of(access: Access) -> Repeats | None:
    """The repeats of an access, or None if it has none. Rows that an index tile addresses count as distinct."""
    dims = list(access.dims)
    if dims and (access.on_chip or access.has_index_tile):
        row_pitch = 1 + sum(abs(step) * count for step, count in dims[1:])
        dims[0] = row_pitch * (1 if access.has_index_tile else dims[0][0]), dims[0][1]
    if not may_overlap(dims):
        return None
    offsets = reduce(np.add.outer, (np.arange(count) * step for step, count in dims)).reshape(-1)
    _, elements, visits = np.unique(offsets, return_inverse=True, return_counts=True)
    if len(visits) == len(offsets):
        return None
    by_element = np.argsort(elements, kind="stable")
    turns = np.arange(len(offsets)) - np.repeat(np.cumsum(visits) - visits, visits)
    by_turn = by_element[np.argsort(turns, kind="stable")]
    return Repeats(elements, np.split(by_turn, np.cumsum(np.bincount(turns))[:-1]))


def may_overlap(dims: Iterable[tuple[int, int]], width: int = 1) -> bool:
    """A quick, conservative test of whether (step, count) pairs make elements of this width overlap."""
    for step, count in sorted((abs(step), count) for step, count in dims if count > 1):
        if step < width:
            return True
        width += step * (count - 1)
    return False
