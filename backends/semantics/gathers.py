"""Gathers and shuffles on chip. All of them keep bits."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.operands import (
    INTEGERS,
    Function,
    Meaning,
    Reader,
    Views,
    cast_reader,
    cast_writer,
    reader,
)
from nki_compiler.backends.semantics.search import GROUP, unsnake
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.target.forms import Form

QUADRANT = 32

GATHER_ROLES = {"nc_n_gather": ("data", "indices"), "local_gather": ("src_buffer", "index")}
"""The table and the index tile of each gather."""


def for_each_result(form: Form, indices: Array) -> Array:
    """From the (P, n) values of a gather's index tile to the one that each element of `dst` goes by."""
    if form.kind == "nc_n_gather":
        return indices
    length = form.options["num_elem_per_idx"]
    return unsnake(indices)[:, : form["dst"].free_size // length].repeat(GROUP, axis=0).repeat(length, axis=1)


def positions_of(form: Form) -> Reader:
    """Gives the place in its row of the table that each element of a gather's `dst` comes from."""
    indices, length = reader(form, GATHER_ROLES[form.kind][1], INTEGERS), form.options.get("num_elem_per_idx", 1)

    def positions(views: Views) -> Array:
        starts = for_each_result(form, indices(views))
        return starts if length == 1 else starts + np.arange(starts.shape[1]) % length

    return positions


def gather(form: Form) -> Function:
    """The engine checks no index. One that is out of range gives the row's last element, and the sanitizer finds it."""
    table, positions, write = cast_reader(form, GATHER_ROLES[form.kind][0]), positions_of(form), cast_writer(form)

    def run(state: CoreState, *views: Array) -> None:
        rows = table(views)
        write(views, np.take_along_axis(rows, np.clip(positions(views), 0, rows.shape[1] - 1), axis=1))

    return run


def nc_stream_shuffle(form: Form) -> Function:
    """A row stays as it is if its entry of the mask is 255, or names a row that `src` does not have."""
    dst, read = form["dst"], cast_reader(form, "src")
    rows = np.arange(dst.partitions)
    entries = np.array(form.options["shuffle_mask"])[rows % QUADRANT]
    sources = rows - rows % QUADRANT + entries
    moved = (entries < QUADRANT) & (sources < form["src"].partitions)
    rows, sources = rows[moved], sources[moved]

    def run(state: CoreState, *views: Array) -> None:
        views[0][rows] = read(views)[sources].reshape(len(rows), *dst.shape[1:])

    return run


MEANINGS: dict[str, Meaning] = {"nc_n_gather": gather, "local_gather": gather, "nc_stream_shuffle": nc_stream_shuffle}
