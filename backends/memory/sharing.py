"""Finds the host arrays that may share memory."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.lib.array_utils import byte_bounds

from nki_compiler.backends.memory.spaces import Array


def sharing_memory(arrays: Sequence[Array]) -> set[int]:
    """The positions of the arrays whose address range overlaps another's. It sorts, and does not compare all pairs."""
    found: set[int] = set()
    furthest, furthest_end = 0, 0
    for (start, end), position in sorted((byte_bounds(array), position) for position, array in enumerate(arrays)):
        if start < furthest_end:
            found |= {furthest, position}
        if end > furthest_end:
            furthest, furthest_end = position, end
    return found
