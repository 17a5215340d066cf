"""One engine of the concurrent simulator, and the state that engines share."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import TypeAlias

from nki_compiler.backends.faults import StepCounter
from nki_compiler.backends.machine.concurrent.decoding import Action, Step
from nki_compiler.backends.machine.concurrent.transfers import Transfer
from nki_compiler.backends.machine.observer import Observer, report_before, report_parties
from nki_compiler.backends.memory import Space
from nki_compiler.backends.runtime.collectives import synchronize
from nki_compiler.backends.runtime.endless_loops import CycleDetector
from nki_compiler.backends.runtime.execution import Execution, locate
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.runtime.ranks import Rank
from nki_compiler.backends.runtime.registers import Registers
from nki_compiler.backends.runtime.rendezvous import Party
from nki_compiler.backends.semantics import CoreState
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.semaphores import SEMAPHORES, TRANSFER_INCREMENT

Actor: TypeAlias = Iterator[None]
"""A coroutine for one part of the hardware. It yields when it is blocked and, in a seeded run, after every action."""
Effect: TypeAlias = Callable[[], None] | None
"""What an instruction does when it completes."""


@dataclass(eq=False)
class Core:
    """The state that the engines of one core share."""

    number: int
    memories: Mapping[str, Space]
    registers: Registers
    """The register file as sequencer instructions see it, with every write that has started."""
    committed: Registers
    """The register file as compute instructions and DMAs see it, with only the writes that have completed."""
    state: CoreState = field(default_factory=CoreState)
    semaphores: list[int] = field(default_factory=lambda: [0] * SEMAPHORES)
    lanes: dict[str | None, list[deque[tuple[Step, Transfer | None]]]] = field(default_factory=dict)
    """For each DMA queue, the backlog of each group of DMA engines."""
    exchanges: deque[tuple[Step, Exchange]] = field(default_factory=deque)
    collectives: deque[tuple[Step, Execution]] = field(default_factory=deque)
    """The collectives that have been issued and have not started."""
    returned: tuple[Step, Execution] | None = None
    detectors: dict[int, CycleDetector] = field(default_factory=dict)
    """The endless-loop detector of each `while_loop`, by loop number."""


@dataclass(eq=False)
class Run:
    """The state that all cores of a rank share in one run."""

    rank: Rank
    cores: Sequence[Core]
    counter: StepCounter
    random: Random | None
    """The source of random orders, or None if every instruction completes as soon as it starts."""
    observer: Observer | None
    engines: list[Engine] = field(default_factory=list)
    at_barrier: dict[Engine, Step] = field(default_factory=dict)
    waiting: dict[Party, Step] = field(default_factory=dict)
    """The core_barriers and collectives that wait for another core or rank."""
    running: int = 0
    """The number of engines that have instructions left to start."""
    events: int = 0
    """A counter that grows with every action. If it stops growing, nothing can make progress."""
    latest: Step | None = None
    """The instruction that acted last, to locate errors."""

    def synchronize(self, core: Core, step: Step, execution: Execution) -> Actor:
        """Carry out a core_barrier or a collective."""
        parties = synchronize(self.rank, core.number, len(self.cores), step.op, execution)
        self.latest = step
        for party in report_parties(self.observer, core.number, step.op, parties) if self.observer else parties:
            self.events += 1
            self.waiting[party] = step
            yield
            while not party.is_matched:
                yield
            self.latest = self.waiting.pop(party)
        self.events += 1


class Engine:
    """One engine. It starts the instructions of its stream in order, and completes them in order."""

    def __init__(self, name: str, steps: Sequence[Step], core: Core, run: Run) -> None:
        self.name, self.steps, self.core, self.run = name, steps, core, run
        self.current: Step | None = None
        """The instruction that the engine has reached, or None once it has started them all."""
        self.in_flight: deque[tuple[Step, Effect]] = deque()
        self._located: dict[Step, Execution] = {}

    def issue_actor(self) -> Actor:
        """The actor for the engine's sequencer, which starts each instruction once its wait holds."""
        run, core, steps, position = self.run, self.core, self.steps, 0
        semaphores, count, seeded = core.semaphores, run.counter.count, run.random is not None
        while position < len(steps):
            step = self.current = steps[position]
            while step.wait and semaphores[step.wait[0]] < step.wait[1]:
                yield
            run.latest, position, action = step, position + 1, step.action
            run.events += 1
            count(1, step.loop)
            if step.write:
                self._define(step, step.write)
            elif step.evaluate:
                taken = step.evaluate(core.registers)
                if self.name == "sync":  # the engine that prints
                    core.state.position.follow_branch(step.target < position, bool(taken))
                position = step.target if taken else position
                if step.enters and not taken:
                    run.counter.expect(step.enters.steps(core.registers), step.site)
                if run.observer:
                    run.observer.branch(core.number, step.op, bool(taken))
                self._complete(step)
            elif step.barrier:
                yield from self._barrier(step, step.barrier)
            elif action is Action.CORE_BARRIER:
                yield from run.synchronize(core, step, self._locate(step, ()))
                self._complete(step)
            elif action is Action.NOTHING:
                self._complete(step)
            else:
                self._access_memory(step)
            if seeded:
                yield
        self.current = None
        run.running -= 1
        run.events += 1

    def completion_actor(self) -> Actor:
        """The actor that completes the engine's instructions in a seeded run."""
        while True:
            if self.in_flight:
                step, effect = self.in_flight.popleft()
                self.run.latest = step
                self.run.events += 1
                self._finish(step, effect)
            yield

    def _complete(self, step: Step, effect: Effect = None) -> None:
        if self.run.random is None:
            self._finish(step, effect)
        elif effect or step.update is not None:
            self.in_flight.append((step, effect))

    def _finish(self, step: Step, effect: Effect) -> None:
        if effect:
            effect()
        if step.update is not None:
            self.core.semaphores[step.update] += 1

    def _define(self, step: Step, write: Callable[[Registers, int], None]) -> None:
        core, observer = self.core, self.run.observer
        if step.evaluate:
            value = step.evaluate(core.registers)
        else:
            execution = self._locate(step, [read(core.registers) for read in step.readers])
            value = execution.read_scalar()
            self._observed(step, execution, None)
        if observer:
            observer.register(core.number, step.op, value)
        write(core.registers, value)
        self._complete(step, partial(write, core.committed, value))

    def _access_memory(self, step: Step) -> None:
        core, run, action = self.core, self.run, step.action
        scalars = [read(core.committed if step.reads_committed else core.registers) for read in step.readers]
        is_delayed = run.random is not None and run.observer is None
        if action is Action.TRANSFER and run.random and is_delayed:
            self._enqueue(step, Transfer(partial(self._locate, step, scalars), core.state, run.random))
            return
        execution = self._locate(step, scalars)
        if action is Action.EXCHANGE:
            self._send(step, execution)
            return
        if action is Action.COLLECTIVE:
            core.collectives.append((step, execution))
            return
        effect: Effect = None
        if action is Action.RETURN:
            core.returned = step, execution
        elif action is Action.STORE:
            effect = partial(execution.write_scalar, scalars[-1])
        else:
            effect = partial(execution.run, core.state, execution.snapshot() if is_delayed else ())
        if effect and not is_delayed:
            self._observed(step, execution, effect)
            effect = None
        if action is Action.TRANSFER:
            self._enqueue(step, None)
        else:
            self._complete(step, effect)

    def _locate(self, step: Step, scalars: Sequence[int]) -> Execution:
        execution = self._located.get(step)
        if execution is None:
            spaces = [self.core.memories[access.memory] for access in step.form.accesses]
            execution = locate(step.form, step.site, step.places, spaces, scalars)
            if step.loop and step.form.is_static:
                self._located[step] = execution
        return execution

    def _observed(self, step: Step, execution: Execution, effect: Effect) -> None:
        observer = self.run.observer
        follows = observer and report_before(observer, self.core.number, step.op, execution)
        if effect:
            effect()
        if observer and follows:
            observer.after(self.core.number, step.op, execution)

    def _enqueue(self, step: Step, transfer: Transfer | None) -> None:
        if self.run.random is not None:
            for lane in self.core.lanes[step.form.queue]:
                lane.append((step, transfer))
        elif step.update is not None:
            self.core.semaphores[step.update] += TRANSFER_INCREMENT

    def _send(self, step: Step, execution: Execution) -> None:
        exchange = Exchange(self.run.rank, self.core.number, execution)
        self.core.exchanges.append((step, exchange))
        if self.run.observer:
            exchange.read_source()
            self.run.observer.send(self.core.number, step.op, exchange)

    def _barrier(self, step: Step, role: BarrierRole) -> Actor:
        run = self.run
        while self.in_flight:
            yield
        run.events += 1
        waiting = run.at_barrier
        waiting[self] = step
        if len(waiting) == len(run.engines) and all(other.barrier == role for other in waiting.values()):
            for core in run.cores:
                core.semaphores[:] = [0] * SEMAPHORES
                if detector := core.detectors.get(role.loop):
                    (detector.end_trip if role.is_latch else detector.begin)()
            if run.observer:
                run.observer.barrier(waiting[run.engines[len(run.engines) // len(run.cores) - 1]].op)
            waiting.clear()
        while self in waiting:
            yield
        run.events += 1
        self._complete(step)
