"""The plain run: the compiler's own output, as ready-made NumPy calls in the order of its schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from nki_compiler.backends.faults import StepCounter, fault
from nki_compiler.backends.machine.fast_path.calls import Code
from nki_compiler.backends.machine.fast_path.host_buffers import Storage
from nki_compiler.backends.machine.fast_path.matmul_threads import Crew, thread_count
from nki_compiler.backends.machine.fast_path.observed_calls import Interest, ObservedCode
from nki_compiler.backends.machine.merged_core import MergedCore, meet_alike, sequence_of
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, Hbm
from nki_compiler.backends.memory.spaces import fresh_hbm
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Link
from nki_compiler.backends.runtime.multicore import YIELD, Wait, run_cores
from nki_compiler.backends.runtime.registers import new_registers
from nki_compiler.backends.semantics import CoreState, Fault
from nki_compiler.diagnostics import DeviceError
from nki_compiler.dialects import trn
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.limits import Limits


def plan_of(ops: Sequence[trn.CoreOp], observer: Observer | None = None) -> Plan | None:
    """None if only the literal machine can run these cores."""
    cores = [core for op in ops if (core := sequence_of(op))]
    return Plan(cores, observer) if cores and len(cores) == len(ops) and meet_alike(cores) else None


class Plan:
    """The calls of every core. A plan is for runs with an observer, or for runs without."""

    def __init__(self, cores: Sequence[MergedCore], observer: Observer | None) -> None:
        written = {address for core in cores for address in _written_tensors(core)}
        self._threads, alone = thread_count(), len(cores) == 1
        self._memo: dict[object, Any] = {}
        self._codes: Sequence[Code]
        if observer is None:
            self._codes = [Code(core, written, alone, self._threads > 1) for core in cores]
        else:
            interest = Interest(observer.exempt(cores, self._memo), observer.EVERY_ENGINE)
            self._codes = [ObservedCode(core, number, alone, interest) for number, core in enumerate(cores)]
        self._writes = [tensor.address in written for tensor in cores[0].tensors if tensor.role == "argument"]
        self._prints = any(form.kind == "device_print" for core in cores for form in set(core.forms))
        self._total = None if any(core.targets for core in cores) else sum(len(core.ops) for core in cores)

    def suits(self, inputs: Sequence[Array]) -> bool:
        """A tile may stand for part of an argument only if no write reaches that under another argument's name."""
        pairs = permutations(zip(inputs, self._writes), 2) if any(self._writes) else ()
        return not any(writes and np.may_share_memory(one, other) for (one, writes), (other, _) in pairs)

    def rehearse(self, inputs: Sequence[Array], limits: Limits) -> None:
        """Raise the fault of a `while_loop` that passes the limit, ahead of a slower run. `inputs` do not change."""
        if self._prints or not self.suits(inputs):
            return
        spares = [array.copy() if writes else array.view() for array, writes in zip(inputs, self._writes)]
        for spare, writes in zip(spares, self._writes):
            spare.flags.writeable = writes
        try:
            self.run(spares, limits, Observer())
        except DeviceError as error:
            if error.diagnostic.code == "step-limit":
                raise

    def run(self, inputs: Sequence[Array], limits: Limits, observer: Observer) -> list[Array]:
        memories = fresh_hbm([code.tensors for code in self._codes], inputs)
        observer.start([{"shared_hbm": hbm, "private_hbm": hbm} for hbm in memories], self._memo)
        with ThreadPoolExecutor(self._threads) as executor:  # it starts no thread until it is given work
            run = _Run(StepCounter(limits, self._total), partial(Crew, executor, self._threads - 1), observer)
            run_cores([run.core(number, code, memories[number]) for number, code in enumerate(self._codes)])
        if run.returned is None:
            return []
        observer.finish(*run.returned)
        return run.returned[1].load()


def _written_tensors(core: MergedCore) -> set[int]:
    """The addresses of the tensors in HBM that a core writes."""
    outputs = {
        form: [index for index, access in enumerate(form.accesses) if form.written[index] and not access.on_chip]
        for form in set(core.forms)
    }
    return {
        core.tensors[placement.tensors[index]].address
        for form, placement in zip(core.forms, core.placements)
        for index in outputs[form]
    }


@dataclass
class _Run:
    counter: StepCounter
    new_crew: Callable[[], Crew]
    observer: Observer
    link: Link = field(default_factory=Link)
    standing: dict[int, trn.Instruction] = field(default_factory=dict)
    """The latest barrier or core_barrier of each core."""
    returned: tuple[trn.Instruction, Execution] | None = None

    def core(self, number: int, code: Code, hbm: Hbm) -> Iterator[Wait]:
        state, registers, storage = CoreState(), new_registers(), Storage(code.homes, hbm)
        table: list[Any] = [state, registers, storage, self.new_crew(), self.observer]
        table += code.views.over(storage.blocks)
        blocks, position, count = code.blocks, 0, self.counter.count
        watches = {
            block: deciders.watch(registers, lambda tensor: storage[code.homes.of.get(tensor),][0])
            for deciders in code.deciders
            for block in blocks
            if block.last is deciders.branch
        }
        while position < len(blocks):
            block = blocks[position]
            position += 1
            if block.gives_way:
                yield YIELD
            count(block.steps, block.loop)
            for function, pick, op in block.calls:
                try:
                    function(*pick(table))
                except Fault as error:
                    raise fault(error.code, op.site, error.message) from None
            if block.test:
                taken = block.test(registers)
                position = block.target if taken else position
                if block in watches:
                    (watches[block].end_trip if taken else watches[block].begin)()
            elif block.last is None:
                continue
            elif block.locate is None:
                yield from self._meet(number, block.last)
            elif block.last.form.kind != "return":
                yield from self._exchange(number, block.last, block.locate(registers, storage), state)
            elif number == 0:
                self.returned = block.last, block.locate(registers, storage)

    def _meet(self, number: int, op: trn.Instruction) -> Iterator[Wait]:
        """Wait at a barrier or a core_barrier. Core 0 is the first to go on."""
        self.standing[number], role = op, BarrierRole.of(op) if type(op) is trn.BarrierOp else None
        yield Wait(op.site, role)
        if number == 0 and role is None:
            self.observer.core_barrier([op for _, op in sorted(self.standing.items())])
        elif number == 0:
            self.observer.barrier(op)

    def _exchange(self, number: int, op: trn.Instruction, execution: Execution, state: CoreState) -> Iterator[Wait]:
        exchange = self.link.issue(number, execution)
        exchange.read_source()
        self.observer.send(number, op, exchange)
        yield Wait(op.site, exchange=exchange)
        sender = exchange.receive(state)
        self.observer.receive(number, op, exchange, sender)
