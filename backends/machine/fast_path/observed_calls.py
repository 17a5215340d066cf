"""The fast path's calls for a run with an observer. Every DMA runs, and no matmul is batched."""

from __future__ import annotations

from collections.abc import Collection
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.machine.fast_path.calls import (
    OBSERVER,
    REGISTERS,
    STATE,
    STORAGE,
    Call,
    CompiledCore,
    DecodedForm,
    Locator,
    has_only_scalar_offsets,
)
from nki_compiler.backends.machine.fast_path.host_buffers import Storage
from nki_compiler.backends.machine.fast_path.views import layout_of
from nki_compiler.backends.machine.merged_core import LEADER, MergedCore
from nki_compiler.backends.machine.observer import Observer, report_before
from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution, locate
from nki_compiler.backends.runtime.registers import Registers, evaluator_of, readers_of, writer_of
from nki_compiler.backends.semantics import CoreState, load_scalar, store_scalar
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Form

_CONTEXT = (STATE, REGISTERS, STORAGE, OBSERVER)
_SEQUENCER = itemgetter(REGISTERS, OBSERVER)


class Interest(NamedTuple):
    """Which events an observer needs: see `Observer.exempt` and `Observer.EVERY_ENGINE`."""

    exempt: Collection[trn.Instruction]
    every_engine: bool


class ObservedCore(CompiledCore):
    """A compiled core whose calls report to the observer."""

    def __init__(self, core: MergedCore, number: int, alone: bool, interest: Interest) -> None:
        self._number, self._exempt, self._every_engine = number, interest.exempt, interest.every_engine
        everything = {tensor.address for tensor in core.tensors}
        if self._every_engine:
            core = core._replace(idle_engines=frozenset())
        super().__init__(core, written=everything, alone=alone, threaded=False)

    def _static_call(self, op: trn.Instruction, placement: trn.Placement, decoded: DecodedForm) -> Call:
        if op in self._exempt:
            return super()._static_call(op, placement, decoded)
        core, places = self._number, self._places_of(op)
        (function, layouts), (addresses, numbers, _) = decoded, placement

        def call(state: CoreState, storage: Storage, observer: Observer, *views: Array) -> None:
            if observer.glance(core, op, places, views):
                function(state, *views)
            else:
                execution = locate(op.form, op.site, places, storage[numbers])
                _run_reported(observer, core, op, execution, state)

        return call, itemgetter(STATE, STORAGE, OBSERVER, *map(self.views.slot, layouts, addresses, numbers)), op

    def _run_time_call(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        if not form.accesses:
            return self._register_call(op)
        if type(op) in (trn.TensorLoadOp, trn.TensorStoreOp):
            return self._scalar_transfer(op, form, placement)
        core, locator = self._number, self._locator(op)
        if has_only_scalar_offsets(form):
            return self._offset_call(op, locator)

        def call(state: CoreState, registers: Registers, storage: Storage, observer: Observer) -> None:
            if not (execution := locator(registers, storage)).is_empty:
                _run_reported(observer, core, op, execution, state)

        return call, itemgetter(*_CONTEXT), op

    def _offset_call(self, op: trn.Instruction, locator: Locator) -> Call:
        core, base_places = self._number, self._places_of(op)
        function, slots, offset_operands = self._offset_operands(op)

        def call(state: CoreState, registers: Registers, storage: Storage, observer: Observer, *fixed: Array) -> None:
            views, places = list(fixed), base_places.copy()
            for operand in offset_operands:
                index, (shape, dtype, base, start, strides) = operand.index, operand.view
                offset, place = operand.read(registers), places[index]
                if not operand.least <= offset <= operand.most:
                    break
                views[index] = np.ndarray(shape, dtype, storage.bases[base], start + offset, strides)
                places[index] = Place(place.access, place.address + offset, place.tensor)
            else:
                if observer.glance(core, op, places, views):
                    function(state, *views)
                    return
            _run_reported(observer, core, op, locator(registers, storage), state)

        return call, itemgetter(*_CONTEXT, *slots), op

    def _scalar_transfer(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        core, locator, places, dtype = self._number, self._locator(op), self._places_of(op), form.accesses[0].dtype
        write, stored = (writer_of(op), None) if op.DEFINES else (None, readers_of(op)[-1])

        def call(registers: Registers, storage: Storage, observer: Observer, *views: Array) -> None:
            if views and observer.glance(core, op, places, views):
                if stored:
                    store_scalar(views[0], dtype, stored(registers))
                    return
                value = load_scalar(views[0], dtype)
            else:
                execution = locator(registers, storage)
                follows = report_before(observer, core, op, execution)
                if stored:
                    execution.write_scalar(stored(registers))
                if follows:
                    observer.after(core, op, execution)
                value = execution.read_scalar()
            if write:
                observer.register(core, op, value)
                write(registers, value)

        layouts = map(layout_of, form.accesses if form.is_static else ())
        slots = map(self.views.slot, layouts, placement.addresses, placement.tensors)
        return call, itemgetter(REGISTERS, STORAGE, OBSERVER, *slots), op

    def _register_call(self, op: trn.Instruction) -> Call:
        core, evaluate, write = self._number, evaluator_of(op), writer_of(op)

        def call(registers: Registers, observer: Observer) -> None:
            observer.register(core, op, value := evaluate(registers))
            write(registers, value)

        return call, _SEQUENCER, op

    def _add_special(self, position: int, op: trn.Instruction, form: Form) -> None:
        calls, leads = self.blocks[-1].calls, form.engine == LEADER
        if type(op) is trn.CompareBranchOp and (leads or self._every_engine):
            core, test = self._number, evaluator_of(op)
            calls.append((lambda registers, observer: observer.branch(core, op, bool(test(registers))), _SEQUENCER, op))
        elif type(op) is trn.BarrierOp and leads and self._alone:
            calls.append((lambda registers, observer: observer.barrier(op), _SEQUENCER, op))
        super()._add_special(position, op, form)


def _run_reported(observer: Observer, core: int, op: trn.Instruction, execution: Execution, state: CoreState) -> None:
    observer.before(core, op, execution)
    execution.run(state)
    observer.after(core, op, execution)
