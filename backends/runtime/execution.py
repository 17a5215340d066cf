"""Executes one instruction: resolves its operands' addresses, checks their bounds, and calls its semantics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod

import numpy as np

from nki_compiler.backends import semantics
from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.places import Place
from nki_compiler.backends.memory.spaces import Array, Space
from nki_compiler.backends.semantics.transfers import transpose_axes
from nki_compiler.diagnostics import DeviceError, Site
from nki_compiler.dialects import nki
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.alu import MAX_OFFSET
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Form

_MAX_ELEMENTS = 1 << 25
"""More elements than SBUF holds. A run-time pattern that exceeds this and its tensor faults without being evaluated."""


@dataclass(slots=True, eq=False)
class Execution:
    """An instruction with all addresses resolved. `locate` creates one; that of a static form can run many times."""

    form: Form
    """The form, with the run-time counts and steps filled in."""
    site: Site
    places: Sequence[Place]
    spaces: Sequence[Space]
    views: list[Array] | None = None
    """A view of every operand, or None if one has to be gathered or a row is out of bounds."""
    mask: Array | None = None
    """The elements of `dst` that are still written, if `oob_mode.skip` skips any."""
    is_empty: bool = False
    """Whether a run-time count is zero, so that the instruction touches no memory."""

    def load(self) -> list[Array]:
        """The current contents of each operand, as a view or a gathered copy."""
        if self.views is not None:
            return self.views
        return [place.load(space) for place, space in zip(self.places, self.spaces)]

    def snapshot(self) -> list[Array | None]:
        """A copy of each input, for `run` to use later."""
        if self.is_empty:
            return []
        return [None if written else values.copy() for values, written in zip(self.load(), self.form.written)]

    def run(self, state: semantics.CoreState, inputs: Sequence[Array | None] = (), *extra: Array) -> None:
        """Apply the instruction's semantics to the operands, or to `inputs` in their place."""
        if self.is_empty:
            return
        function, state.position.site = semantics.function_for(self.form), self.site
        try:
            if self.views is not None and not inputs:
                function(state, *self.views, *extra)
            else:
                self.apply(lambda *views: function(state, *views, *extra), inputs)
        except semantics.Fault as error:
            raise fault(error.code, self.site, error.message) from None

    def read_scalar(self) -> int:
        return semantics.load_scalar(self.load()[0], self.form.accesses[0].dtype)

    def write_scalar(self, value: int) -> None:
        self.apply(partial(semantics.store_scalar, dtype=self.form.accesses[0].dtype, value=value))

    def apply(self, function: Callable[..., None], inputs: Sequence[Array | None] = ()) -> None:
        """Call `function` with an array for each operand, and write back the outputs that are not in place."""
        for mask in self._masks():
            arrays, copies = [], []
            for index, (place, space) in enumerate(zip(self.places, self.spaces)):
                array = inputs[index] if inputs else None
                if array is None and self.form.written[index]:
                    array = place.view(space) if mask is None else None
                    if array is None:
                        array = place.load(space).copy()
                        copies.append((place, space, array))
                arrays.append(place.load(space) if array is None else array)
            function(*arrays)
            for place, space, array in copies:
                place.store(space, array, mask)

    def _masks(self) -> Iterator[Array | None]:
        """Yield the write mask of each pass. Scattered rows that collide are written in separate passes, in order."""
        if self.mask is not None and not self.mask.any():
            return
        passes = self.places[0].scatter_passes() if self.places and self.form.written[0] else None
        if passes is None:
            yield self.mask
            return
        for number in range(int(passes.max()) + 1):
            mask = self.places[0].broadcast_rows(passes == number)
            yield mask if self.mask is None else mask & self.mask


def static_places(form: Form, addresses: Sequence[int], tensors: Sequence[Tensor]) -> list[Place]:
    """The places of the operands before any run-time offset. On chip, `addresses` are within a partition."""
    return [
        Place(access, address + access.partition * PARTITION_PITCH, tensor)
        for access, address, tensor in zip(form.accesses, addresses, tensors)
    ]


def locate(
    form: Form, site: Site, places: Sequence[Place], spaces: Sequence[Space], scalars: Sequence[int] = ()
) -> Execution:
    """Resolve the operands, reading any index tiles. `scalars` are the accesses' run-time values; offsets are bytes."""
    if form.is_static:
        return Execution(form, site, places, spaces, _views(site, places, spaces))
    places, offsets, slots, values = list(places), [], [], iter(scalars)
    for access in form.accesses:
        offsets.append(next(values) if access.scalar_count > len(access.slots) else None)
        slots.append(tuple(next(values) for _ in access.slots))
    if any(slots):
        form = _with_slots(form, tuple(slots))
        if not _has_elements(form, site, slots):
            return Execution(form, site, places, spaces, is_empty=True)
    for index, (access, offset) in enumerate(zip(form.accesses, offsets)):
        place = places[index]
        if slots[index]:
            place = Place(access, place.address, place.tensor)
            if access.size > max(_MAX_ELEMENTS, prod(place.tensor.buffer.shape)):
                raise _out_of_bounds(form, site, index, place, 0)
            place.check_bounds()
        if offset is not None:
            place = place.with_offset(offset)
        elif access.dynamic is not None:
            tile = _views(site, [places[index + 1]], [spaces[index + 1]])[0]
            place = place.with_indices(tile, form.engine)
        places[index] = place
    execution = Execution(form, site, places, spaces)
    if all(place.inside is None and place.indices is None for place in places):
        execution.views = _views(site, places, spaces)
    for index, place in enumerate(places):
        if place.inside is not None:
            _handle_out_of_bounds(execution, index, place.inside)
    return execution


def _views(site: Site, places: Sequence[Place], spaces: Sequence[Space]) -> list[Array]:
    views = []
    for place, space in zip(places, spaces):
        if (view := space.view(place.access, place.address)) is None:
            raise outside_memory(site, place)
        views.append(view)
    return views


def outside_memory(site: Site, place: Place) -> DeviceError:
    partition, byte = divmod(place.address, PARTITION_PITCH)
    where = f"partition {partition}, byte {byte}" if place.access.on_chip else f"address {place.address}"
    message = f"an operand of shape {place.access.shape} at {where} does not fit in {place.access.memory}"
    return fault("invalid-program", site, message)


@lru_cache(maxsize=1024)
def _with_slots(form: Form, slots: tuple[tuple[int, ...], ...]) -> Form:
    return form.with_accesses([access.with_slots(values) for access, values in zip(form.accesses, slots)])


def _has_elements(form: Form, site: Site, slots: Sequence[tuple[int, ...]]) -> bool:
    """Check the shapes that come from registers, and return whether none of them is empty."""
    shapes = ", ".join(f"{role} {access.shape}" for role, access in form.operands())
    if any(count < 0 for access in form.accesses for count in access.shape):
        raise fault("run-time-shape", site, f"a register gives a negative count: {shapes}")
    if nki.NcMatmulOp.matches(form):
        agree = (
            form["dst"].free_size * (2 if form.options["perf_mode"] == "double_row" else 1) == form["moving"].free_size
        )
    else:
        paired = ("dst", "src", "data", "data1", "data2")
        agree = len({access.size for role, access in form.operands() if role in paired}) <= 1
    if not agree:
        raise fault("run-time-shape", site, f"with the counts that registers give, the operands disagree: {shapes}")
    return all(access.size for access, values in zip(form.accesses, slots) if values)


def _handle_out_of_bounds(execution: Execution, index: int, inside: Array) -> None:
    """Handle an operand with rows outside its tensor: skip those rows, fault, or access whatever lies there."""
    form, place = execution.form, execution.places[index]
    dynamic = place.access.dynamic
    if form.options.get("oob_mode") == "skip":
        mask = place.broadcast_rows(inside)
        if nki.DmaTransposeOp.matches(form) and index:
            mask = mask.transpose(transpose_axes(form))
        mask = mask.reshape(form.accesses[0].shape)
        execution.mask = mask if execution.mask is None else execution.mask & mask
    elif dynamic is None or (dynamic.kind != "scalar" and nki.DmaInstruction.matches(form)):
        raise _out_of_bounds(form, execution.site, index, place, int(np.argmin(inside)))


def _out_of_bounds(form: Form, site: Site, operand: int, place: Place, row: int) -> DeviceError:
    if place.indices is not None:
        cause = f"index {place.indices[row]}, in row {row} of the vector offset,"
    elif place.index is not None:
        step = place.access.dynamic.step if place.access.dynamic else 0
        is_saturated = (abs(place.index) + 1) * abs(step) > MAX_OFFSET
        cause = "an index whose offset exceeds 64 bits" if is_saturated else f"index {place.index}"
    else:
        cause = f"the run-time pattern {[list(pair) for pair in place.access.dims]}"
    tensor = f"`{place.tensor.display_name}`, of shape {place.tensor.buffer.shape}"
    return fault("index-out-of-bounds", site, f"{cause} takes `{form.roles[operand]}` out of bounds of {tensor}")
