"""Checks of run-time addresses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.sanitizer.propagation import element_tags
from nki_compiler.backends.sanitizer.report import Instance, Reporter, describe, element_at, first_nonzero
from nki_compiler.backends.sanitizer.shadow import Extent
from nki_compiler.backends.sanitizer.tensors import TrackedTensor
from nki_compiler.backends.semantics.gathers import index_per_result
from nki_compiler.dialects.traits import Gather
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import INDEX_SUFFIX, Form


def check_index_tiles(
    execution: Execution, operands: Sequence[TrackedTensor], reporter: Reporter, instance: Instance
) -> None:
    """Check that every index in use is defined. A skipped index counts too, since it might have been in range."""
    form, gather = execution.form, Gather.of(execution.form)
    for index, (role, place) in enumerate(zip(form.roles, execution.places)):
        is_gather_index = gather is not None and role == gather.index_role
        if not (is_gather_index or role.endswith(INDEX_SUFFIX)) or operands[index].is_defined(place):
            continue
        tags = element_tags(operands[index].load(place, reporter, instance))
        positions = np.arange(tags.size).reshape(place.access.partitions, -1)
        used = index_per_result(form, positions) if is_gather_index else _indices_in_use(execution, index, positions)
        if (undefined := used[tags.reshape(-1)[used] != 0]).size:
            first = int(undefined.min())
            element = element_at(place.tensor, int(place.addresses().flat[first]))
            message = f"element {element} of `{place.tensor.display_name}` is used as an index, but is unwritten data"
            raise reporter.undefined("unwritten-address", instance, message, int(tags.flat[first]))


def _indices_in_use(execution: Execution, index: int, positions: Array) -> Array:
    """The positions in an index tile that the operand before it actually uses."""
    used = execution.places[index - 1].with_indices(positions, execution.form.engine).indices
    assert used is not None
    return used


def check_bounds(execution: Execution, tensors: Iterable[Tensor], reporter: Reporter, instance: Instance) -> None:
    """Report an operand that leaves its tensor. The message names the first of `tensors` at the bad address."""
    form = execution.form
    if form.options.get("oob_mode") == "skip":
        return
    for role, written, place in zip(form.roles, form.written, execution.places):
        if place.inside is None:
            continue
        addresses, extent = place.addresses().reshape(len(place.inside.reshape(-1)), -1), Extent.of(place.tensor)
        row = int(np.argmin(place.inside))
        size = place.access.dtype.size
        ends = (address + byte for address in addresses[row].tolist() for byte in (0, size - 1))
        bad_address = next((address for address in ends if not extent.contains(address)), None)
        cause = f"{_describe_cause(place, row)} takes `{role}` outside `{place.tensor.display_name}`"
        message = f"{cause}, of shape {place.tensor.buffer.shape}"
        if bad_address is not None:
            message += f": it {'writes' if written else 'reads'} {_describe_address(place, bad_address, tensors)}"
        raise reporter.error("offset-out-of-bounds", instance, message)


def _describe_cause(place: Place, row: int) -> str:
    if place.indices is None:
        return f"offset {place.index}"
    indices = place.indices.reshape(len(place.indices), -1)[row]
    return f"index {indices.min() if indices.min() < 0 else indices.max()}"


def _describe_address(place: Place, address: int, tensors: Iterable[Tensor]) -> str:
    access = place.access
    for tensor in tensors:
        is_same_space = tensor.buffer.memory == access.memory if access.on_chip else not tensor.buffer.on_chip
        if is_same_space and Extent.of(tensor).contains(address):
            return f"element {element_at(tensor, address)} of {describe(tensor)}"
    if not access.on_chip:
        return f"HBM at {address:#x}, where no tensor lies"
    partition, byte = divmod(address, PARTITION_PITCH)
    return f"byte {byte} of partition {partition} of {access.memory.upper()}, where no tile lies"


def needs_unique_indices(form: Form) -> bool:
    """Whether a form is a scatter that must not repeat a row. Only an accumulating static DMA may repeat one."""
    dynamic = form.accesses[0].dynamic if form.accesses and form.written[0] else None
    adds_in_order = form.options.get("dge_mode") == "none" and form.options.get("dst_rmw_op") is not None
    return dynamic is not None and dynamic.kind == "vector" and not adds_in_order


def check_unique(place: Place, reporter: Reporter, instance: Instance) -> None:
    """Report a scatter that writes a row twice. Indices that `oob_mode.skip` skips may repeat."""
    assert place.indices is not None
    rows = np.arange(len(place.indices)) if place.inside is None else np.flatnonzero(place.inside)
    rows = rows[np.argsort(place.indices[rows], kind="stable")]
    if (repeats := np.diff(place.indices[rows]) == 0).any():
        (at,) = first_nonzero(repeats)
        index, name = place.indices[rows[at]], place.tensor.display_name
        message = f"rows {rows[at]} and {rows[at + 1]} of this scatter both go to index {index} of `{name}`"
        raise reporter.error("repeated-scatter-index", instance, message)
