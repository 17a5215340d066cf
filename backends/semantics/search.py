"""Instructions that find values or positions."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from nki_compiler.backends.semantics.casts import literal
from nki_compiler.backends.semantics.operands import (
    INTEGERS,
    Builder,
    Function,
    cast_reader,
    cast_writer,
    reader,
    writer,
)
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.target.devices import GPSIMD_GROUP
from nki_compiler.target.dtypes import INT32
from nki_compiler.target.forms import Form


def max8(form: Form) -> Function:
    read, write = reader(form, "src"), writer(form)
    return lambda state, *views: write(views, np.sort(read(views))[:, :-9:-1])


def _match(data: Array, values: Array, slots: Iterable[int]) -> tuple[Array, Array]:
    """Match each slot in turn to the first unmatched position of its value.

    Returns the position of each slot, or -1, and a mask of the positions that are still unmatched.
    """
    rows = np.arange(len(data))
    positions, free = np.empty(values.shape, np.int64), np.ones(data.shape, bool)
    for slot in slots:
        matches = (data == values[:, slot, None]) & free
        first = matches.argmax(axis=1)
        found = matches[rows, first]
        positions[:, slot] = np.where(found, first, -1)
        free[rows[found], first[found]] = False
    return positions, free


def nc_find_index8(form: Form) -> Function:
    data, values, write = reader(form, "data"), reader(form, "vals"), writer(form, "dst", INTEGERS)
    return lambda state, *views: write(views, _match(data(views), values(views), range(8))[0])


def nc_match_replace8(form: Form) -> Function:
    data, values, imm, write = reader(form, "data"), reader(form, "vals"), reader(form, "imm"), writer(form)
    write_positions = writer(form, "dst_idx", INTEGERS) if "dst_idx" in form.roles else None

    def run(state: CoreState, *views: Array) -> None:
        rows = data(views)
        positions, free = _match(rows, values(views), reversed(range(8)))
        write(views, np.where(free, rows, imm(views)))
        if write_positions is not None:
            write_positions(views, positions)

    return run


def deinterleave(rows: Array) -> Array:
    """Read one list from each group of 16 partitions. Item `j` of a list is stored at `[j % 16, j // 16]`."""
    return (
        rows.reshape(len(rows) // GPSIMD_GROUP, GPSIMD_GROUP, -1)
        .transpose(0, 2, 1)
        .reshape(len(rows) // GPSIMD_GROUP, -1)
    )


def write_interleaved(view: Array, lists: Array) -> None:
    """The inverse of `deinterleave`. Elements past the end of the lists are left unchanged."""
    groups, items = np.indices(lists.shape)
    view = view[..., None]  # it may have no free dim
    view[(GPSIMD_GROUP * groups + items % GPSIMD_GROUP, *np.unravel_index(items // GPSIMD_GROUP, view.shape[1:]))] = (
        lists
    )


def topk(form: Form) -> Function:
    """The results are in descending order whether or not `sorted` asks for it."""
    read, n, k = reader(form, "src"), form.options["n"], form["val_dst"].free_size

    def run(state: CoreState, val_dst: Array, idx_dst: Array, src: Array) -> None:
        lists = deinterleave(read((val_dst, idx_dst, src)))[:, :n]
        positions = np.argsort(-lists, axis=1, kind="stable")[:, :k]
        write_interleaved(val_dst, np.take_along_axis(lists, positions, 1))
        write_interleaved(idx_dst, positions)

    return run


def nonzero_with_count(form: Form) -> Function:
    read, count = cast_reader(form, "src"), form["src"].free_size
    offset, padding = (literal(form.options[name], INT32) for name in ("index_offset", "padding_val"))

    def run(state: CoreState, dst: Array, src: Array) -> None:
        for group, row in enumerate(read((dst, src))[::GPSIMD_GROUP] != 0):
            positions = np.flatnonzero(row).astype(np.int32)
            result = np.concatenate([positions + offset, padding.repeat(count - len(positions)), [len(positions)]])
            dst[GPSIMD_GROUP * group] = result.reshape(dst.shape[1:])

    return run


def sequence_bounds(form: Form) -> Function:
    read, write = cast_reader(form, "segment_ids"), cast_writer(form)

    def run(state: CoreState, *views: Array) -> None:
        ids = read(views)[0]
        edges = np.concatenate([[0], 1 + np.flatnonzero(ids[1:] != ids[:-1]), [len(ids)]])
        bounds = np.stack([edges[:-1], edges[1:]]).repeat(np.diff(edges), axis=1)
        write(views, np.where(ids == 0, [[len(ids)], [-1]], bounds))

    return run


SEMANTICS: dict[str, Builder] = {
    builder.__name__: builder
    for builder in (max8, nc_find_index8, nc_match_replace8, topk, nonzero_with_count, sequence_bounds)
}
