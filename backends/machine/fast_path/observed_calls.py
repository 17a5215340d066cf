"""Ready-made calls that report to an observer. Every DMA runs, and no matmul is batched."""

from __future__ import annotations

from collections.abc import Callable, Collection
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.machine.fast_path.calls import (
    OBSERVER,
    REGISTERS,
    STATE,
    STORAGE,
    Call,
    Code,
    Locator,
    only_moves,
)
from nki_compiler.backends.machine.fast_path.host_buffers import Storage
from nki_compiler.backends.machine.fast_path.views import Layout, layout_of
from nki_compiler.backends.machine.merged_core import LEADER, MergedCore
from nki_compiler.backends.machine.observer import Observer, announce
from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution, locate
from nki_compiler.backends.runtime.registers import Registers, evaluator_of, readers_of, writer_of
from nki_compiler.backends.semantics import CoreState, load_scalar, store_scalar
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Form

_CONTEXT = (STATE, REGISTERS, STORAGE, OBSERVER)
_SEQUENCER = itemgetter(REGISTERS, OBSERVER)


class Interest(NamedTuple):
    """What an observer wants to hear of."""

    exempt: Collection[trn.Instruction]
    every_engine: bool


class ObservedCode(Code):
    def __init__(self, core: MergedCore, number: int, alone: bool, interest: Interest) -> None:
        self._number, (self._exempt, self._every_engine) = number, interest
        everything = {tensor.address for tensor in core.tensors}
        super().__init__(core._replace(idle=frozenset()) if self._every_engine else core, everything, alone, False)

    def _static_call(self, op: trn.Instruction, function: Callable[..., None], layouts: list[Layout]) -> Call:
        if op in self._exempt:
            return super()._static_call(op, function, layouts)
        core, places, (addresses, numbers, _) = self._number, self._places_of(op), op.placement

        def call(state: CoreState, storage: Storage, observer: Observer, *views: Array) -> None:
            if observer.glance(core, op, places, views):
                function(state, *views)
            else:
                execution = locate(op.form, op.site, places, storage[self._homes_of(numbers)])
                _run_in_full(observer, core, op, execution, state)

        return call, itemgetter(STATE, STORAGE, OBSERVER, *map(self.views.slot, layouts, addresses, numbers)), op

    def _run_time_call(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        if not form.accesses:
            return self._register_call(op)
        if type(op) in (trn.TensorLoadOp, trn.TensorStoreOp):
            return self._scalar_transfer(op, form, placement)
        core, locator = self._number, self._locator(op)
        if only_moves(form):
            return self._moving_call(op, locator)

        def call(state: CoreState, registers: Registers, storage: Storage, observer: Observer) -> None:
            if not (execution := locator(registers, storage)).is_empty:
                _run_in_full(observer, core, op, execution, state)

        return call, itemgetter(*_CONTEXT), op

    def _moving_call(self, op: trn.Instruction, locator: Locator) -> Call:
        core, unmoved, (function, slots, moving) = self._number, self._places_of(op), self._moving_operands(op)

        def call(state: CoreState, registers: Registers, storage: Storage, observer: Observer, *fixed: Array) -> None:
            views, places = list(fixed), unmoved.copy()
            for index, read, least, most, (shape, dtype, block, start, strides) in moving:
                offset, place = read(registers), places[index]
                if not least <= offset <= most:
                    break
                views[index] = np.ndarray(shape, dtype, storage.blocks[block], start + offset, strides)
                places[index] = Place(place.access, place.address + offset, place.tensor)
            else:
                if observer.glance(core, op, places, views):
                    function(state, *views)
                    return
            _run_in_full(observer, core, op, locator(registers, storage), state)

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
                follows = announce(observer, core, op, execution)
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

    def _unusual(self, position: int, op: trn.Instruction, form: Form) -> None:
        calls, leads = self.blocks[-1].calls, form.engine == LEADER
        if form.kind == "compare_branch" and (leads or self._every_engine):
            core, test = self._number, evaluator_of(op)
            calls.append((lambda registers, observer: observer.branch(core, op, bool(test(registers))), _SEQUENCER, op))
        elif form.kind == "barrier" and leads and self._alone:
            calls.append((lambda registers, observer: observer.barrier(op), _SEQUENCER, op))
        super()._unusual(position, op, form)


def _run_in_full(observer: Observer, core: int, op: trn.Instruction, execution: Execution, state: CoreState) -> None:
    observer.before(core, op, execution)
    execution.run(state)
    observer.after(core, op, execution)
