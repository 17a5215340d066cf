"""Arithmetic on (step, count) patterns, for the views of a tensor. A pattern that cannot be made is a ValueError."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from nki_compiler.target.forms import Access, Dims, merge_dims
from nki_compiler.tracer.values.integers import as_ints, one_or_many


@lru_cache(maxsize=1 << 14)
def with_dims(access: Access, dims: Dims, partition: int) -> Access:
    """`access.replace`, cached: a loop takes the same slices again and again."""
    return access.replace(dims=dims, partition=partition)


def resolved(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """A shape of `size` elements, with its one -1 worked out."""
    known = prod(count for count in shape if count != -1)
    full = tuple(size // known if count == -1 else count for count in shape) if known > 0 else shape
    if shape.count(-1) > 1 or min(full, default=1) < 1 or prod(full) != size:
        raise ValueError(f"cannot arrange {size} elements as {shape}")
    return full


def regrouped(dims: Dims, shape: Sequence[int]) -> Dims:
    """The pattern of another shape that visits the same elements in the same order."""
    runs, new = list(merge_dims(dims)), []
    step, left = 1, 1
    for count in reversed(shape):
        if left == 1 and count > 1:
            step, left = runs.pop()
        if left % count:
            pattern = [list(pair) for pair in dims]
            raise ValueError(f"the elements of {pattern} are not evenly spaced as {tuple(shape)}; copy them first")
        new.append((step, count))
        step, left = step * count, left // count
    return tuple(reversed(new))


def rearrangement(
    shape: Sequence[int], source: Sequence[Any], target: Sequence[Any], sizes: Mapping[str, int]
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """An einops-style pattern as three steps: the shape to split into, the order of its dims, the shape to merge to."""
    if len(source) != len(shape):
        raise ValueError(f"the pattern {source} does not have one entry for each dim of {tuple(shape)}")
    names = [name for group in source for name in one_or_many(group)]
    wanted = [name for group in target for name in one_or_many(group)]
    if len(set(names)) != len(names) or sorted(names) != sorted(wanted):
        raise ValueError(f"the patterns {source} and {target} must hold the same names, each once")
    split: list[int] = []
    for group, count in zip(source, shape):
        split += resolved(as_ints([sizes.get(name, -1) for name in one_or_many(group)], "fixed_sizes"), count)
    merged = tuple(prod(split[names.index(name)] for name in one_or_many(group)) for group in target)
    return tuple(split), tuple(map(names.index, wanted)), merged
