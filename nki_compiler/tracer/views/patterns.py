"""Arithmetic on (step, count) access patterns. A view that no pattern can express raises ValueError."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from nki_compiler.target.forms import Access, Dims, merge_dims
from nki_compiler.tracer.values.integers import as_ints, as_sequence


@lru_cache(maxsize=1 << 14)
def with_dims(access: Access, dims: Dims, partition: int) -> Access:
    """Call `access.replace` through a cache, because loops take the same slices repeatedly."""
    return access.replace(dims=dims, partition=partition)


def infer_shape(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """Return `shape` with its -1, if any, replaced so that the shape has `size` elements."""
    known = prod(count for count in shape if count != -1)
    full = tuple(size // known if count == -1 else count for count in shape) if known > 0 else shape
    if shape.count(-1) > 1 or min(full, default=1) < 1 or prod(full) != size:
        raise ValueError(f"cannot arrange {size} elements as {shape}")
    return full


def reshape_dims(dims: Dims, shape: Sequence[int]) -> Dims:
    """Return the pattern of shape `shape` that visits the same elements as `dims`, in the same order."""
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


def plan_rearrange(
    shape: Sequence[int], source: Sequence[Any], target: Sequence[Any], sizes: Mapping[str, int]
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """Decompose an einops-style pattern into a shape to split into, a permutation and a shape to merge into."""
    if len(source) != len(shape):
        raise ValueError(f"the pattern {source} does not have one entry for each dim of {tuple(shape)}")
    names = [name for group in source for name in as_sequence(group)]
    wanted = [name for group in target for name in as_sequence(group)]
    if len(set(names)) != len(names) or sorted(names) != sorted(wanted):
        raise ValueError(f"the patterns {source} and {target} must hold the same names, each once")
    split: list[int] = []
    for group, count in zip(source, shape):
        split += infer_shape(as_ints([sizes.get(name, -1) for name in as_sequence(group)], "fixed_sizes"), count)
    merged = tuple(prod(split[names.index(name)] for name in as_sequence(group)) for group in target)
    return tuple(split), tuple(map(names.index, wanted)), merged
