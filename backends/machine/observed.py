"""Ready-made calls that report to an observer. Every instruction of every engine runs, and none is batched."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter

from nki_compiler.backends.machine.calls import OBSERVER, REGISTERS, STATE, STORAGE, Call, Code
from nki_compiler.backends.machine.homes import Storage
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.machine.registers import Registers, evaluator_of, readers_of, writer_of
from nki_compiler.backends.machine.sequences import Sequenced
from nki_compiler.backends.machine.views import Layout, layout_of
from nki_compiler.backends.memory import Array, Execution, static_places
from nki_compiler.backends.semantics import CoreState, function_for
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Form

_CONTEXT = itemgetter(STATE, REGISTERS, STORAGE, OBSERVER)
_SEQUENCER = itemgetter(REGISTERS, OBSERVER)


class ObservedCode(Code):
    def __init__(self, core: Sequenced, number: int) -> None:
        self._number = number
        everything = {tensor.address for tensor in core.tensors}
        super().__init__(core._replace(idle=frozenset()), written=everything, alone=False, threaded=False)

    def _static_call(self, op: trn.Instruction, function: Callable[..., None], layouts: list[Layout]) -> Call:
        core, form, site, (addresses, numbers, _) = self._number, op.form, op.site, op.placement
        places = static_places(form, addresses, [self.tensors[number] for number in numbers])
        homes, function = self._homes_of(numbers), function_for(form)

        def call(state: CoreState, storage: Storage, observer: Observer, *views: Array) -> None:
            execution = Execution(form, site, places, storage[homes], list(views))
            observer.before(core, op, execution)
            function(state, *views)
            observer.after(core, op, execution)

        slots = map(self.views.slot, map(layout_of, form.accesses), addresses, numbers)
        return call, itemgetter(STATE, STORAGE, OBSERVER, *slots), op

    def _run_time_call(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        if not form.accesses:
            return self._register_call(op)
        core, locator = self._number, self._locator(op)
        write = writer_of(op) if op.DEFINES else None
        stored = readers_of(op)[-1] if form.kind == "tensor_store" else None

        def call(state: CoreState, registers: Registers, storage: Storage, observer: Observer) -> None:
            execution = locator(registers, storage)
            if execution.is_empty:
                return
            observer.before(core, op, execution)
            if stored:
                execution.write_scalar(stored(registers))
            elif not write:
                execution.run(state)
            observer.after(core, op, execution)
            if write:
                observer.register(core, op, value := execution.read_scalar())
                write(registers, value)

        return call, _CONTEXT, op

    def _register_call(self, op: trn.Instruction) -> Call:
        core, evaluate, write = self._number, evaluator_of(op), writer_of(op)

        def call(registers: Registers, observer: Observer) -> None:
            observer.register(core, op, value := evaluate(registers))
            write(registers, value)

        return call, _SEQUENCER, op

    def _unusual(self, position: int, op: trn.Instruction, form: Form) -> None:
        if form.kind == "compare_branch":
            core, test = self._number, evaluator_of(op)

            def call(registers: Registers, observer: Observer) -> None:
                observer.branch(core, op, bool(test(registers)))

            self.blocks[-1].calls.append((call, _SEQUENCER, op))
        super()._unusual(position, op, form)
