"""Cutting patterns that walk the same number of elements into pieces that walk the same ones of each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import combinations, islice, pairwise, product
from math import prod
from typing import NamedTuple, TypeAlias

from nki_compiler.target.descriptors import MAX_COUNT
from nki_compiler.target.forms import Dims

Patterns: TypeAlias = tuple[Dims, ...]
_Axis: TypeAlias = tuple[int, int]
"""A digit of the position in the walk: how many elements one step of it passes, and how many all its steps do."""

MAX_PIECES = 1 << 16


class Cut(NamedTuple):
    """One piece."""

    start: int
    """The position of its first element in the row-major walk of the whole, which is the same for every pattern."""
    patterns: Patterns


def coordinates(dims: Dims, position: int) -> list[int]:
    """The index along each dim of the element at a position of the walk."""
    return [position // size % count for size, (_, count) in zip(_sizes(dims), dims)]


def fewest_cuts(
    patterns: Patterns, fits: Callable[[Patterns], bool], whole: Sequence[Collection[int]]
) -> list[Cut] | None:
    """The better of `unrolled_cuts` and `consecutive_cuts`."""
    unrolled = unrolled_cuts(patterns, fits, whole)
    return consecutive_cuts(patterns, fits, limit=len(unrolled) if unrolled else MAX_PIECES) or unrolled


def unrolled_cuts(
    patterns: Patterns, fits: Callable[[Patterns], bool], whole: Sequence[Collection[int]]
) -> list[Cut] | None:
    """Pieces of one shape, made by unrolling the shortest axes that all patterns share. None if no choice fits.

    `whole` gives, for each pattern, the dims that must not be cut.
    """
    edges = sorted({size * n for dims in patterns for size, (_, count) in zip(_sizes(dims), dims) for n in (1, count)})
    axes = [
        axis
        for axis in reversed(list(pairwise(edges)))
        if all(_dim_of(dims, axis) not in (None, *kept) for dims, kept in zip(patterns, whole))
    ][:12]
    choices = [chosen for n in range(1, len(axes) + 1) for chosen in combinations(axes, n)]
    for pieces, chosen in sorted((prod(high // low for low, high in chosen), chosen) for chosen in choices):
        rest = patterns
        for axis in chosen:
            rest = tuple(_without(dims, axis) for dims in rest)
        if pieces <= MAX_PIECES and fits(rest):
            return [Cut(sum(starts), rest) for starts in product(*(range(0, high, low) for low, high in chosen))]
    return None


def consecutive_cuts(
    patterns: Patterns, fits: Callable[[Patterns], bool], *, unit: int = 1, limit: int = MAX_PIECES
) -> list[Cut] | None:
    """Pieces that follow each other in the walk, each as long as fits, in multiples of `unit` elements.

    Every piece keeps the rank of the whole. None if there is no such cutting of at most `limit` pieces.
    """
    cuts = list(islice(_longest_pieces(patterns, cache(fits), unit), limit))
    done = cuts[-1].start + _size(cuts[-1].patterns[0]) if cuts else 0
    return cuts if done == _size(patterns[0]) else None


def _longest_pieces(patterns: Patterns, fits: Callable[[Patterns], bool], unit: int) -> Iterator[Cut]:
    levels = {(size, count) for dims in patterns for size, (_, count) in zip(_sizes(dims), dims)} | {(1, 1)}
    sizes, start = {size for size, _ in levels} | {unit}, 0
    while start < _size(patterns[0]):
        reaches = {size * (count - start // size % count) for size, count in levels if start % size == 0}
        reaches |= sizes | {size * MAX_COUNT for size in sizes}
        for length in sorted({reach - reach % size for reach in reaches for size in sizes} - {0}, reverse=True):
            boxes = tuple(box for dims in patterns if (box := _box(dims, start, length)) is not None)
            if length % unit == 0 and len(boxes) == len(patterns) and fits(boxes):
                yield Cut(start, boxes)
                start += length
                break
        else:
            return


def _size(dims: Dims) -> int:
    return prod(count for _, count in dims)


def _sizes(dims: Dims) -> list[int]:
    """The elements that one step of each dim passes."""
    return [_size(dims[dim + 1 :]) for dim in range(len(dims))]


def _box(dims: Dims, start: int, length: int) -> Dims | None:
    """The pattern of `length` elements from a position on, if they are whole steps of one dim."""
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
    """The pattern of one step of an axis."""
    dim, (low, high) = _dim_of(dims, axis), axis
    assert dim is not None
    size, (step, count) = _sizes(dims)[dim], dims[dim]
    parts = [part for part in ((step * high // size, size * count // high), (step, low // size)) if part[1] > 1]
    return (*dims[:dim], *(parts or [(step, 1)]), *dims[dim + 1 :])
