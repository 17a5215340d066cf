"""Plans and executes a run on the fast path, with each core as a coroutine that works through its call blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nki_compiler.backends.faults import StepCounter, fault
from nki_compiler.backends.machine.fast_path.calls import CompiledCore
from nki_compiler.backends.machine.fast_path.host_buffers import Storage
from nki_compiler.backends.machine.fast_path.matmul_threads import MatmulPool, thread_count
from nki_compiler.backends.machine.fast_path.observed_calls import Interest, ObservedCore
from nki_compiler.backends.machine.merged_core import MergedCore, synchronize_in_same_order
from nki_compiler.backends.machine.observer import Observer, report_parties
from nki_compiler.backends.memory import Array, Hbm
from nki_compiler.backends.memory.sharing import sharing_memory
from nki_compiler.backends.memory.spaces import fresh_hbm
from nki_compiler.backends.runtime.collectives import synchronize
from nki_compiler.backends.runtime.counted_loops import CountedLoop, counted_loops
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.runtime.multicore import YIELD, Barrier, run_cores
from nki_compiler.backends.runtime.ranks import Rank, RankRun, World
from nki_compiler.backends.runtime.registers import new_registers
from nki_compiler.backends.runtime.rendezvous import Party
from nki_compiler.backends.semantics import CoreState, Fault
from nki_compiler.backends.semantics.state import Position
from nki_compiler.diagnostics import DeviceError
from nki_compiler.dialects import nki, traits, trn
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.limits import Limits


def plan_of(merged: Sequence[MergedCore | None], observer: Observer | None) -> Plan | None:
    """The plan for these cores, or None if only the concurrent simulator can run them."""
    cores = [core for core in merged if core]
    return Plan(cores, observer) if cores and len(cores) == len(merged) and synchronize_in_same_order(cores) else None


class Plan:
    """The compiled calls of every core. A plan serves either runs without an observer, or one class of observer."""

    def __init__(self, cores: Sequence[MergedCore], observer: Observer | None) -> None:
        written = {address for core in cores for address in _written_tensors(core)}
        self._threads, alone = thread_count(), len(cores) == 1
        self._memo: dict[object, Any] = {}
        self._cores: Sequence[CompiledCore]
        if observer is None:
            self._cores = [CompiledCore(core, written, alone, self._threads > 1) for core in cores]
        else:
            interest = Interest(observer.exempt(cores, self._memo), observer.EVERY_ENGINE)
            self._cores = [ObservedCore(core, number, alone, interest) for number, core in enumerate(cores)]
        self._writes = [tensor.address in written for tensor in cores[0].tensors if tensor.role == "argument"]
        self._prints = any(nki.DevicePrintOp.matches(form) for core in cores for form in core.distinct_forms)
        self._counted = {entry: loop for core in cores for entry, loop in counted_loops(core.graph).items()}
        self._total = None if any(core.graph.loops for core in cores) else sum(len(core.ops) for core in cores)

    def accepts(self, inputs: Sequence[Array]) -> bool:
        """Whether no written argument shares memory with another, which tiles that alias arguments rely on."""
        return not (any(self._writes) and any(self._writes[position] for position in sharing_memory(inputs)))

    def dry_run(self, inputs: Sequence[Array], limits: Limits) -> None:
        """Run on copies of `inputs`, so that an endless loop raises `step-limit` before a slower run starts."""
        if self._prints or not self.accepts(inputs):
            return
        copies = [array.copy() if writes else array.view() for array, writes in zip(inputs, self._writes)]
        for copy, writes in zip(copies, self._writes):
            copy.flags.writeable = writes
        try:
            World().run(lambda rank: self.run(rank, copies, limits, Observer()))
        except DeviceError as error:
            if error.diagnostic.code == "step-limit":
                raise

    def run(self, rank: Rank, inputs: Sequence[Array], limits: Limits, observer: Observer) -> RankRun:
        memories = fresh_hbm([compiled.tensors for compiled in self._cores], inputs)
        observer.start([{"shared_hbm": hbm, "private_hbm": hbm} for hbm in memories], self._memo)
        new_pool = partial(MatmulPool, rank.threads, self._threads - 1)
        counter = StepCounter(limits, self._total)
        run = _Run(rank, len(self._cores), counter, self._counted, new_pool, observer, self._prints)
        yield from run_cores(
            [run.core(number, compiled, memories[number]) for number, compiled in enumerate(self._cores)]
        )
        if run.returned is None:
            return []
        observer.finish(*run.returned)
        return run.returned[1].load()


def _written_tensors(core: MergedCore) -> set[int]:
    """The addresses of the tensors in HBM that a core writes."""
    outputs = {
        form: [index for index, access in enumerate(form.accesses) if form.written[index] and not access.on_chip]
        for form in core.distinct_forms
    }
    return {
        core.tensors[placement.tensors[index]].address
        for form, placement in zip(core.forms, core.placements)
        for index in outputs[form]
    }


@dataclass
class _Run:
    """The state that the cores of a rank share in one run."""

    rank: Rank
    cores: int
    counter: StepCounter
    counted: Mapping[trn.Instruction, CountedLoop]
    new_pool: Callable[[], MatmulPool]
    observer: Observer
    counts_trips: bool
    """Whether to track the current trip of each loop, which only `device_print` needs."""
    returned: tuple[trn.Instruction, Execution] | None = None

    def core(self, number: int, compiled: CompiledCore, hbm: Hbm) -> Iterator[Party]:
        state = CoreState(Position.start(self.rank.number, self.rank.world.size, number, self.cores))
        registers, storage = new_registers(self.rank.number), Storage(compiled.buffers, hbm)
        table: list[Any] = [state, registers, storage, self.new_pool(), self.observer]
        table += compiled.views.over(storage.bases)
        blocks, position, count = compiled.blocks, 0, self.counter.count
        detectors = {
            block: condition.detector(registers, storage.space_of)
            for condition in compiled.conditions
            for block in blocks
            if block.last is condition.back_edge
        }
        while position < len(blocks):
            block = blocks[position]
            position += 1
            if block.yields_first:
                yield YIELD
            count(block.steps, block.loop)
            for function, pick, op in block.calls:
                try:
                    function(*pick(table))
                except Fault as error:
                    raise fault(error.code, op.site, error.message) from None
            if block.test:
                taken = block.test(registers)
                if self.counts_trips:
                    state.position.follow_branch(block.target < position, bool(taken))
                position = block.target if taken else position
                if block in detectors:
                    (detectors[block].end_trip if taken else detectors[block].begin)()
                elif not taken and block.last and block.last in self.counted:
                    self.counter.expect(self.counted[block.last].steps(registers), block.last.site)
            elif block.last is None:
                continue
            elif block.locate is None:
                yield from self._wait_at_barrier(number, block.last)
            elif not nki.ReturnOp.matches(block.last.form):
                yield from self._rendezvous(number, block.last, block.locate(registers, storage), state)
            elif number == 0:
                self.returned = block.last, block.locate(registers, storage)

    def _wait_at_barrier(self, number: int, op: trn.Instruction) -> Iterator[Party]:
        """Wait at a loop barrier. Core 0 resumes first, and reports it to the observer."""
        yield Barrier(self.rank, number, self.cores, BarrierRole.of(op), op)
        if number == 0:
            self.observer.barrier(op)

    def _rendezvous(self, number: int, op: trn.Instruction, execution: Execution, state: CoreState) -> Iterator[Party]:
        if not traits.Exchange.of(op.form):
            parties = synchronize(self.rank, number, self.cores, op, execution)
            yield from report_parties(self.observer, number, op, parties)
            return
        exchange = Exchange(self.rank, number, execution)
        exchange.read_source()
        self.observer.send(number, op, exchange)
        yield exchange
        sender = exchange.receive(state)
        self.observer.receive(number, op, exchange, sender)
