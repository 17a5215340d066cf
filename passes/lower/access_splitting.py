"""Access splitting: divide access patterns of equal size into chunks that keep their elements paired.

A position is an element's index in the row-major iteration order of a pattern.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations, islice, pairwise, product
from math import prod
from typing import NamedTuple, TypeAlias

from nki_compiler.target.descriptors import MAX_COUNT
from nki_compiler.target.forms import Dims

Patterns: TypeAlias = tuple[Dims, ...]
_Axis: TypeAlias = tuple[int, int]
"""A factor of the iteration space, as the number of elements in one of its steps and the number in all of them."""

MAX_CHUNKS = 1 << 16


class Chunk(NamedTuple):
    """One part of a split: a sub-pattern of each of the patterns."""

    start: int
    """The position of the chunk's first element, which is the same in every pattern."""
    patterns: Patterns


def coordinates(dims: Dims, position: int) -> list[int]:
    """The index along each dim of the element at a position."""
    return [position // size % count for size, (_, count) in zip(_sizes(dims), dims)]


def split_into_fewest(
    patterns: Patterns, fits: Callable[[Patterns], bool], unsplittable: Sequence[Collection[int]]
) -> list[Chunk] | None:
    """The result of `split_by_unrolling` or of `split_consecutively`, whichever has fewer chunks."""
    unrolled = split_by_unrolling(patterns, fits, unsplittable)
    return split_consecutively(patterns, fits, limit=len(unrolled) if unrolled else MAX_CHUNKS) or unrolled


def split_by_unrolling(
    patterns: Patterns, fits: Callable[[Patterns], bool], unsplittable: Sequence[Collection[int]]
) -> list[Chunk] | None:
    """Split into chunks of one shape by unrolling the shortest axes that all patterns share. None if nothing fits.

    `unsplittable` lists, for each pattern, the dims that must stay whole.
    """
    boundaries = sorted(
        {size * n for dims in patterns for size, (_, count) in zip(_sizes(dims), dims) for n in (1, count)}
    )
    axes = [
        axis
        for axis in reversed(list(pairwise(boundaries)))
        if all(_dim_of(dims, axis) not in (None, *kept) for dims, kept in zip(patterns, unsplittable))
    ][:12]
    choices = [chosen for n in range(1, len(axes) + 1) for chosen in combinations(axes, n)]
    for count, chosen in sorted((prod(high // low for low, high in chosen), chosen) for chosen in choices):
        inner = patterns
        for axis in chosen:
            inner = tuple(_without(dims, axis) for dims in inner)
        if count <= MAX_CHUNKS and fits(inner):
            return [Chunk(sum(starts), inner) for starts in product(*(range(0, high, low) for low, high in chosen))]
    return None


def split_consecutively(
    patterns: Patterns, fits: Callable[[Patterns], bool], *, unit: int = 1, limit: int = MAX_CHUNKS
) -> list[Chunk] | None:
    """Split greedily into consecutive chunks, each the longest multiple of `unit` elements that fits.

    Every chunk keeps the rank of its pattern. Returns None if there is no such split of at most `limit` chunks.
    """
    chunks = list(islice(_longest_chunks(patterns, cache(fits), unit), limit))
    done = chunks[-1].start + _size(chunks[-1].patterns[0]) if chunks else 0
    return chunks if done == _size(patterns[0]) else None


def _longest_chunks(patterns: Patterns, fits: Callable[[Patterns], bool], unit: int) -> Iterator[Chunk]:
    levels = {(size, count) for dims in patterns for size, (_, count) in zip(_sizes(dims), dims)} | {(1, 1)}
    sizes, start = {size for size, _ in levels} | {unit}, 0
    while start < _size(patterns[0]):
        lengths = {size * (count - start // size % count) for size, count in levels if start % size == 0}
        lengths |= sizes | {size * MAX_COUNT for size in sizes}
        for length in sorted({limit - limit % size for limit in lengths for size in sizes} - {0}, reverse=True):
            parts = tuple(part for dims in patterns if (part := _sub_pattern(dims, start, length)) is not None)
            if length % unit == 0 and len(parts) == len(patterns) and fits(parts):
                yield Chunk(start, parts)
                start += length
                break
        else:
            return


def _size(dims: Dims) -> int:
    return prod(count for _, count in dims)


@lru_cache(maxsize=1 << 10)
def _sizes(dims: Dims) -> tuple[int, ...]:
    """The number of elements in one step of each dim."""
    return tuple(_size(dims[dim + 1 :]) for dim in range(len(dims)))


def _sub_pattern(dims: Dims, start: int, length: int) -> Dims | None:
    """The sub-pattern of `length` elements from `start`, or None unless they are whole steps of one dim."""
    for dim, (size, (step, count)) in enumerate(zip(_sizes(dims), dims)):
        if start % size == length % size == 0 and start // size % count + length // size <= count:
            return (*((outer, 1) for outer, _ in dims[:dim]), (step, length // size), *dims[dim + 1 :])
    return None


def _dim_of(dims: Dims, axis: _Axis) -> int | None:
    """The dim that an axis is a factor of."""
    low, high = axis
    for dim, (size, (_, count)) in enumerate(zip(_sizes(dims), dims)):
        if low % size == high % low == size * count % high == 0:
            return dim
    return None


def _without(dims: Dims, axis: _Axis) -> Dims:
    """The pattern with an axis removed, which covers one step of that axis."""
    dim, (low, high) = _dim_of(dims, axis), axis
    assert dim is not None
    size, (step, count) = _sizes(dims)[dim], dims[dim]
    parts = [part for part in ((step * high // size, size * count // high), (step, low // size)) if part[1] > 1]
    return (*dims[:dim], *(parts or [(step, 1)]), *dims[dim + 1 :])
