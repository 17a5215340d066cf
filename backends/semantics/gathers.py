"""On-chip gathers and shuffles. All of them copy bits unchanged."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.operands import (
    INTEGERS,
    Builder,
    Function,
    Reader,
    Views,
    cast_reader,
    cast_writer,
    reader,
)
from nki_compiler.backends.semantics.search import deinterleave
from nki_compiler.backends.semantics.state import Array, CoreState, Fault
from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import Gather
from nki_compiler.target.devices import GPSIMD_GROUP, QUADRANT
from nki_compiler.target.forms import Form


def gather_roles(form: Form) -> Gather:
    """The roles of the table and of the index tile of a form that is known to be a gather."""
    trait = Gather.of(form)
    assert trait is not None
    return trait


def index_per_result(form: Form, indices: Array) -> Array:
    """Expand the (P, n) values of a gather's index tile to the index that each element of `dst` uses."""
    if nki.NcNGatherOp.matches(form):
        return indices
    length = form.options["num_elem_per_idx"]
    return (
        deinterleave(indices)[:, : form["dst"].free_size // length].repeat(GPSIMD_GROUP, axis=0).repeat(length, axis=1)
    )


def positions_of(form: Form) -> Reader:
    """A reader of the table column that each element of a gather's `dst` comes from."""
    indices, length = reader(form, gather_roles(form).index_role, INTEGERS), form.options.get("num_elem_per_idx", 1)

    def positions(views: Views) -> Array:
        starts = index_per_result(form, indices(views))
        return starts if length == 1 else starts + np.arange(starts.shape[1]) % length

    return positions


def gather(form: Form) -> Function:
    """An out-of-range index has no defined result on the device, so it raises a fault here."""
    role = gather_roles(form).table_role
    table, positions, write = cast_reader(form, role), positions_of(form), cast_writer(form)
    count = form[role].free_size

    def run(state: CoreState, *views: Array) -> None:
        wanted = positions(views)
        if wanted.min() < 0 or wanted.max() >= count:
            row, column = np.argwhere((wanted < 0) | (wanted >= count))[0]
            message = f"index {wanted[row, column]}, for element {column} of partition {row}, is out of range"
            raise Fault("gather-out-of-range", f"{message}: `{role}` has {count} elements a partition")
        write(views, np.take_along_axis(table(views), wanted, axis=1))

    return run


def shuffled_rows(form: Form) -> tuple[Array, Array]:
    """The rows of `dst` that a shuffle writes, and their sources. A mask entry of 255, or past `src`, writes none."""
    rows = np.arange(form["dst"].partitions)
    entries = np.array(form.options["shuffle_mask"])[rows % QUADRANT]
    sources = rows - rows % QUADRANT + entries
    moved = (entries < QUADRANT) & (sources < form["src"].partitions)
    return rows[moved], sources[moved]


def nc_stream_shuffle(form: Form) -> Function:
    dst, read, (rows, sources) = form["dst"], cast_reader(form, "src"), shuffled_rows(form)

    def run(state: CoreState, *views: Array) -> None:
        views[0][rows] = read(views)[sources].reshape(len(rows), *dst.shape[1:])

    return run


SEMANTICS: dict[str, Builder] = {"nc_n_gather": gather, "local_gather": gather, "nc_stream_shuffle": nc_stream_shuffle}
