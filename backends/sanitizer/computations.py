"""Finds the NaNs and the overflows that an instruction has introduced into its results, for `origins`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.labels import GIVEN, NO_LABEL, Explanation, Source, Sources
from nki_compiler.backends.sanitizer.nonfinite import as_floats, is_finite, is_narrow
from nki_compiler.backends.sanitizer.operand_values import describe_instruction, describe_operands
from nki_compiler.backends.sanitizer.report import Instance, element_at
from nki_compiler.backends.semantics import CoreState, function_for
from nki_compiler.backends.semantics.accumulators import lanes_of
from nki_compiler.backends.semantics.casts import widening
from nki_compiler.dialects import nki
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Form

NAN, OVERFLOW = "nan-output", "cast-overflow"


class Result(NamedTuple):
    """The values that an instruction gives one output, with what is needed to label them. Arrays have one shape."""

    values: Array
    inherited: Sequence[Array]
    """For NaNs and then for infinities, the labels of the inputs that each element depends on."""
    mask: Array | None
    uncast: Callable[[], Array] | None
    """Computes the values before their cast, if the dtype is narrow."""
    place: Place | None
    """None for an accumulator."""
    operands: Callable[[tuple[int, ...]], str]
    """Describes the inputs of an element."""

    def labels(self, form: Form, instance: Instance, rank: int, sources: Sources) -> Array:
        """The inherited labels, and new ones for the NaNs and the overflows that the instruction has made."""
        values, place, (nans, infinities) = self.values, self.place, self.inherited
        labels = np.asarray(nans * np.isnan(values) + infinities * np.isinf(values), np.uint32)
        new = ~np.isfinite(values) & (labels == NO_LABEL)
        new = new if self.mask is None else new & self.mask
        if not new.any():
            return labels
        can_overflow = place is not None and is_narrow(place.access.dtype)
        uncast = self.uncast() if self.uncast and can_overflow else values

        def explain(at: tuple[int, ...]) -> Explanation:
            where = f"the accumulator of partition {at[0]}"
            if place is not None:
                where = describe_element(place, place.addresses().reshape(values.shape)[at])
            described = self.operands(at)
            notes = [f"there, {described}"] if described else []
            if np.isfinite(uncast[at]):
                assert place is not None
                message = f"{uncast[at]:.7g} does not fit in {place.access.dtype}, and becomes {values[at]} in {where}"
                return Explanation(message, notes)
            if infinities[at] > GIVEN:
                cast = sources[infinities[at]].instance
                notes.append(f"the infinity comes from a cast that overflowed at {cast.site}")
            return Explanation(f"{describe_instruction(form)} makes a NaN in {where}", notes)

        overflowed = new & np.isfinite(uncast)
        for code, chosen in ((NAN, new & np.isnan(values) & ~overflowed), (OVERFLOW, overflowed)):
            sources.assign(labels, chosen, Source(code, instance, rank), explain)
        return np.asarray(np.maximum(labels, new))


class Computation:
    """An instruction that has run, with its operands from before and after."""

    def __init__(self, execution: Execution, inputs: Sequence[Array], state: CoreState) -> None:
        self.execution, self.form, self.inputs, self._state = execution, execution.form, inputs, state
        self.outputs = [operand for operand, written in enumerate(self.form.written) if written]
        self.accumulates = rules.accumulates(self.form) or nki.TensorScalarCumulativeOp.matches(self.form)
        self._views = execution.load()

    @property
    def is_finite(self) -> bool:
        return all(is_finite(self._views[operand]) for operand in self.outputs)

    @property
    def accumulators(self) -> Array:
        """The accumulators after the instruction. Every instruction that uses them must ask, to keep them in step."""
        _ = self._uncast
        return self._state.accumulators[self.form.engine][lanes_of(self.form)]

    def values(self, operand: int) -> Array:
        return as_floats(self.form, operand, self._views[operand])

    def result(self, operand: int, kinds: Sequence[rules.Tags]) -> Result:
        form, place, values = self.form, self.execution.places[operand], self.values(operand)
        role, mask = form.roles[operand], self.execution.mask
        mask = None if mask is None else mask.reshape(values.shape)
        if role in kinds[0].written:
            mask = np.broadcast_to(kinds[0].written[role], values.shape)
        inherited = [np.broadcast_to(tags.outputs[role], values.shape) for tags in kinds]
        if form.options.get("dst_rmw_op"):
            inherited = [_join_repeats(labels if mask is None else labels * mask, place) for labels in inherited]
        operands = partial(describe_operands, form, self.inputs, role)
        return Result(values, inherited, mask, lambda: self._uncast[operand].reshape(values.shape), place, operands)

    @cached_property
    def _uncast(self) -> list[Array]:
        """The operands after running the instruction again, with float32 in place of its narrow outputs."""
        accesses, arrays = list(self.form.accesses), list(self.inputs)
        for operand in self.outputs:
            access, arrays[operand] = accesses[operand], arrays[operand].copy()
            if is_narrow(access.dtype):
                accesses[operand] = access.replace(dtype=FLOAT32)
                arrays[operand] = widening(access.dtype)(arrays[operand]).reshape(access.shape)
        function_for(self.form.with_accesses(accesses))(self._state, *arrays)
        return arrays


def _join_repeats(labels: Array, place: Place) -> Array:
    """Give each visit of an accumulating DMA to an element the labels of all its visits."""
    addresses, elements = np.unique(place.addresses().reshape(-1), return_inverse=True)
    joined = np.zeros(len(addresses), np.uint32)
    np.maximum.at(joined, elements, labels.reshape(-1))
    return np.asarray(joined[elements].reshape(labels.shape))


def describe_element(place: Place, address: int) -> str:
    return f"element {element_at(place.tensor, int(address))} of `{place.tensor.display_name}`"
