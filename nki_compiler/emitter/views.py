"""Writes a tensor operand as a view of its buffer: slices where they will do, and `.ap` for the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

from nki_compiler.dialects.nki import Buffer
from nki_compiler.emitter.syntax import Slice, Text, dtype_text, joined, list_of, literal
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access, Dims


class RuntimeIndex(NamedTuple):
    """A run-time index, and the number of elements that one step of it moves."""

    text: Text
    step: int


def view_suffix(buffer: Buffer, access: Access, offset: int, index: Text = (), slots: Sequence[Text] = ()) -> Text:
    """The text that follows the buffer's name to give an access, whose partition counts from the buffer's first.

    `index` is the source of the access's run-time index or index tile, and `slots` that of its steps and counts.
    """
    if access.is_static:
        return _static_view(buffer, access, offset)
    if access.dynamic is not None and access.dynamic.kind == "indirect":
        rest_of_row = (1, (buffer.bytes - offset) // access.dtype.size)
        table = _static_view(buffer, access.replace(dims=(access.dims[0], rest_of_row), dynamic=None), offset)
        return (*table, ".indirect(", *index, ", num_elem=", access.shape[1], ")")
    if access.dynamic is not None and not access.has_index_tile and access.dtype is buffer.dtype:
        runtime = RuntimeIndex(index, access.dynamic.step // access.dtype.size)
        if (sliced := _sliced(buffer.shape, access, offset // access.dtype.size, runtime)) is not None:
            return sliced
    return _pattern_view(buffer, access, offset, index, slots)


@lru_cache(maxsize=1 << 14)
def _static_view(buffer: Buffer, access: Access, offset: int) -> Text:
    shape, size, cast = buffer.shape, access.dtype.size, ""
    if access.dtype is not buffer.dtype:
        last, remainder = divmod(shape[-1] * buffer.dtype.size, size)
        if remainder:
            return _pattern_view(buffer, access, offset, (), ())
        shape, cast = (*shape[:-1], last), f".view({dtype_text(access.dtype)})"
    for candidate in (shape, *_shapes_for(shape, access)):
        if (sliced := _sliced(candidate, access, offset // size, None)) is not None:
            return (cast, *(() if candidate == shape else (".reshape(", *literal(candidate), ")")), *sliced)
    return _pattern_view(buffer, access, offset, (), ())


def _shapes_for(shape: tuple[int, ...], access: Access) -> Iterator[tuple[int, ...]]:
    """The shape, if there is one, whose strides are the steps of the access."""
    fixed = shape[: access.on_chip]
    steps = {step for step, count in access.dims[access.on_chip :] if count > 1 and step}
    strides = [prod(shape[access.on_chip :]), *sorted(steps | {1}, reverse=True)]
    if all(inner > 0 and outer % inner == 0 for outer, inner in pairwise(strides)):
        yield (*fixed, *(outer // inner for outer, inner in pairwise(strides)))


def _sliced(shape: tuple[int, ...], access: Access, start: int, runtime: RuntimeIndex | None) -> Text | None:
    """The access as an index into a dense tensor of this shape, or None if no index gives it.

    A static access may need `permute`, `reshape` or `broadcast` after the index.
    """
    first = int(access.on_chip)
    strides = [prod(shape[dim + 1 :]) for dim in range(len(shape))]
    if access.skew or len(access.dims) <= first or not 0 <= start < prod(shape[first:]):
        return None
    origin = [access.partition] * first + [start // strides[dim] % shape[dim] for dim in range(first, len(shape))]
    slices = {0: Slice(access.partition, access.partitions, access.dims[0][0])} if first else {}
    sources = _match_dims(access.dims, shape, strides, origin, slices)
    if sources is None or any(each.count > 1 and each.step < 1 for each in slices.values()):
        return None
    key = [_index_text(slices.get(dim), origin[dim], extent) for dim, extent in enumerate(shape)]
    adjustments = _adjustments(access.dims, sources)
    if runtime is not None:
        moved = [dim for dim in range(first, len(shape)) if strides[dim] == runtime.step and not origin[dim]]
        window = slices.get(moved[0]) if moved else None
        if not moved or adjustments or (window and window.count > 1 and window.step != 1):
            return None
        key[moved[0]] = runtime.text if window is None else ("nl.ds(", *runtime.text, ", ", window.count, ")")
    while key and key[-1] == (":",):
        key.pop()
    return (*(("[", *joined(key), "]") if key else ()), *adjustments)


def _match_dims(
    dims: Dims, shape: Sequence[int], strides: Sequence[int], origin: Sequence[int], slices: dict[int, Slice]
) -> list[int | None] | None:
    """For each dim of an access, the dim of the tensor that it walks. The slice of each is added to `slices`.

    A dim that stays on one element takes a spare dim of the tensor that keeps the order, and None if there is none.
    """
    sources: list[int | None] = [*slices, *[None] * (len(dims) - len(slices))]
    for position, (step, count) in enumerate(dims):
        if sources[position] is None and count > 1 and step:
            for dim, stride in enumerate(strides):
                last = origin[dim] + (count - 1) * step // stride
                if dim not in slices and step % stride == 0 and last < shape[dim]:
                    sources[position], slices[dim] = dim, Slice(origin[dim], count, step // stride)
                    break
            else:
                return None
    for position in reversed(range(len(dims))):
        if sources[position] is None:
            after = max((dim for dim in sources[:position] if dim is not None), default=-1)
            before = min((dim for dim in sources[position:] if dim is not None), default=len(shape))
            spare = [dim for dim in range(after + 1, before) if dim not in slices]
            if spare:
                sources[position] = dim = spare[-1]
                slices[dim] = Slice(origin[dim], 1)
    return sources


def _index_text(selected: Slice | None, origin: int, extent: int) -> Text:
    if selected is None:
        return (origin,)
    if selected.count == extent:
        return (":",)
    return (selected if selected.count > 1 else Slice(selected.start, 1),)


def _adjustments(dims: Dims, sources: Sequence[int | None]) -> Text:
    """The calls that turn the result of the index into the access: they reorder, add and broadcast dims."""
    text: Text = ()
    kept = [dim for dim in sources if dim is not None]
    if kept != sorted(kept):
        text += (f".permute({tuple(sorted(kept).index(dim) for dim in kept)})",)
    is_broadcast = [not step and count > 1 for step, count in dims]
    if None in sources:
        shape = tuple(1 if repeats else count for repeats, (_, count) in zip(is_broadcast, dims))
        text += (".reshape(", *literal(shape), ")")
    for dim, (_, count) in enumerate(dims):
        if is_broadcast[dim]:
            text += (f".broadcast({dim}, ", count, ")")
    return text


def _pattern_view(buffer: Buffer, access: Access, offset: int, index: Text, slots: Sequence[Text]) -> Text:
    """The access as a call of `.ap`, which can express every one."""
    size, indirect_dim = access.dtype.size, 0
    runtime_partitions, within_row = divmod(access.dynamic.step if access.dynamic else 0, PARTITION_PITCH)
    moves_partitions = access.on_chip and runtime_partitions > 0 and not within_row
    base: Text = ()
    pairs: list[list[Text]] = [[(step,), (count,)] for step, count in access.dims]
    if access.on_chip:
        step = access.dims[0][0]
        pairs[0][0] = (-(-step * buffer.bytes // size) + access.skew,)
        step = runtime_partitions if moves_partitions else step
        if step > 1 or buffer.bytes % size:  # Only a slice can skip partitions.
            base = ("[", access.partition, f"::{step}]" if step > 1 else ":]")
        else:
            offset += access.partition * buffer.bytes
    if access.dynamic is not None and not moves_partitions:
        reshaped, indirect_dim = _with_stride(buffer, access)
        base += reshaped
    for (dim, side), text in zip(access.slots, slots):
        pairs[dim][side] = text
    arguments = [list_of(map(list_of, pairs)), ("offset=", offset // size)]
    if access.dynamic is not None:
        keyword = "vector_offset=" if access.has_index_tile else "scalar_offset="
        arguments += [(keyword, *index), (f"indirect_dim={indirect_dim}",)]
    if access.dtype is not buffer.dtype:
        arguments.append((f"dtype={dtype_text(access.dtype)}",))
    return (*base, ".ap(", *joined(arguments), ")")


def _with_stride(buffer: Buffer, access: Access) -> tuple[Text, int]:
    """A view of the buffer, and the dim of it whose stride is the step of the access's run-time index."""
    assert access.dynamic is not None
    first, step = int(buffer.on_chip), access.dynamic.step
    for dim in range(first, 1 if access.has_index_tile else len(buffer.shape)):
        if prod(buffer.shape[dim + 1 :]) * buffer.dtype.size == step:
            return (), dim
    rows = buffer.shape[:first]
    is_whole = not buffer.on_chip or (access.dims[0][0] <= 1 and not buffer.bytes % access.dtype.size)
    if is_whole and step > 0 and step % buffer.dtype.size == 0 and buffer.bytes % step == 0:
        return (".reshape(", *literal((*rows, buffer.bytes // step, step // buffer.dtype.size)), ")"), first
    size = access.dtype.size
    partitions = [[max(access.dims[0][0], 1) * buffer.bytes // size, 1]] * first
    return (f".ap({[*partitions, [step // size, 1]]}, dtype={dtype_text(access.dtype)})",), first
