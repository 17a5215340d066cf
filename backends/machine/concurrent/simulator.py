"""Runs the engines and DMA queues of all cores as actors, in round-robin order or in a random legal order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from nki_compiler.backends.faults import StepCounter, fault
from nki_compiler.backends.machine.concurrent.deadlock import explain_deadlock
from nki_compiler.backends.machine.concurrent.decoding import Action, DecodedCore, Step
from nki_compiler.backends.machine.concurrent.engine import Actor, Core, Engine, Run
from nki_compiler.backends.machine.concurrent.transfers import Transfer, draw_lanes
from nki_compiler.backends.machine.loop_conditions import ConditionSlice
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, fresh_memories
from nki_compiler.backends.runtime.endless_loops import CycleDetector
from nki_compiler.backends.runtime.ranks import Rank, RankRun
from nki_compiler.backends.runtime.registers import new_registers
from nki_compiler.backends.semantics.state import Position
from nki_compiler.target.devices import Device
from nki_compiler.target.limits import Limits
from nki_compiler.target.semaphores import TRANSFER_INCREMENT

_MALFORMED = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)
"""The exceptions that the semantics may raise for operands that no verifier has checked."""


def simulate(
    program: Sequence[DecodedCore],
    device: Device,
    rank: Rank,
    inputs: Sequence[Array],
    limits: Limits,
    seed: int | None,
    observer: Observer | None,
    conditions: Sequence[Sequence[ConditionSlice]] | None,
    memo: dict[object, Any],
) -> RankRun:
    """Run the cores of a rank and return the results of core 0.

    `conditions` are those of each core's `while_loop`s, or None if the program is not the compiler's own output.
    """
    memories = fresh_memories([core.tensors for core in program], device, inputs)
    cores = [
        Core(number, own, new_registers(rank.number), new_registers(rank.number)) for number, own in enumerate(memories)
    ]
    random = None if seed is None else Random(f"{seed} {rank.number}" if rank.number else seed)
    run = Run(rank, cores, StepCounter(limits), random, observer)
    for core, decoded in zip(cores, program):
        core.state.position = Position.start(rank.number, rank.world.size, core.number, len(cores))
        run.engines += [Engine(name, steps, core, run) for name, steps in decoded.streams.items()]
    for core, loops in zip(cores, conditions or ()):
        core.detectors = {loop.loop: _detector(loop, core) for loop in loops}
    run.running = len(run.engines)
    if observer:
        observer.start(memories, memo)
    try:
        for _ in _run_round_robin(run) if random is None else _run_randomized(run, random):
            if _has_ended(run) or not any(party.CROSSES_RANKS for party in run.waiting):
                break
            yield
    except _MALFORMED as error:
        if conditions is not None or run.latest is None:
            raise
        message = f"this {run.latest.form.kind} cannot run on its operands: {error}"
        raise fault("invalid-program", run.latest.site, message) from None
    if not _has_ended(run) or any(not exchange.is_matched for core in cores for _, exchange in core.exchanges):
        raise explain_deadlock(run)
    if cores[0].returned is None:
        raise fault("invalid-program", program[0].site, "core 0 ends without a trn.return")
    step, results = cores[0].returned
    if observer:
        observer.finish(step.op, results)
    return results.load()


def _detector(loop: ConditionSlice, core: Core) -> CycleDetector:
    return loop.detector(core.registers, lambda number: core.memories[loop.tensors[number].buffer.memory])


def _run_round_robin(run: Run) -> Iterator[None]:
    """Run each engine in turn until it is blocked. Yields whenever no actor can act."""
    actors = [engine.issue_actor() for engine in run.engines] + _rendezvous_actors(run)
    while True:
        events = run.events
        for actor in actors:
            next(actor, None)
        if events == run.events:
            yield


def _run_randomized(run: Run, random: Random) -> Iterator[None]:
    """Give the actors random priorities, always advance the first that can act, and reshuffle now and then.

    Actors of low priority are starved for as long as the semaphores allow, which is what exposes a missing wait. A DMA
    that nothing has waited for is lost when the engines end. Yields then, and whenever no actor can act.
    """
    issuers = [engine.issue_actor() for engine in run.engines]
    completers = [engine.completion_actor() for engine in run.engines] + _rendezvous_actors(run)
    for engine in run.engines:
        for queue in dict.fromkeys(step.form.queue for step in engine.steps if step.action is Action.TRANSFER):
            if queue not in engine.core.lanes:
                lanes = draw_lanes(random)
                backlogs = engine.core.lanes[queue] = [deque() for _ in lanes]
                completers += [_dma_actor(lane, backlog, engine.core, run) for lane, backlog in zip(lanes, backlogs)]
    while True:
        ranking = _ranked(issuers, completers, random)
        for _ in range(random.choice((8, 64, 512))):
            events = run.events
            for actor in ranking:
                next(actor, None)
                if run.events != events:
                    break
            if run.events == events or _has_ended(run):
                yield


def _ranked(issuers: Sequence[Actor], completers: Sequence[Actor], random: Random) -> list[Actor]:
    """The actors in a random order. Late completions expose a premature read, and early ones a premature write."""
    delay = random.choice((-0.5, 0.0, 0.5, 1.0))
    ranks = {actor: random.random() for actor in issuers} | {actor: random.random() + delay for actor in completers}
    return sorted(ranks, key=ranks.__getitem__)


def _dma_actor(lane: range, backlog: deque[tuple[Step, Transfer | None]], core: Core, run: Run) -> Actor:
    """The actor for one group of DMA engines that works through one queue."""
    while True:
        if backlog:
            step, transfer = backlog.popleft()
            run.latest = step
            run.events += 1
            if transfer:
                transfer.move(lane)
            if step.update is not None:
                core.semaphores[step.update] += len(lane)
        yield


def _rendezvous_actors(run: Run) -> list[Actor]:
    issuers = [engine for engine in run.engines if any(step.action is Action.COLLECTIVE for step in engine.steps)]
    collectives = [_collective_actor(core, run) for core in dict.fromkeys(engine.core for engine in issuers)]
    return [_link_actor(core, run) for core in run.cores] + collectives


def _collective_actor(core: Core, run: Run) -> Actor:
    """The actor that carries out a core's collectives, one after the other."""
    while True:
        if core.collectives:
            step, execution = core.collectives.popleft()
            yield from run.synchronize(core, step, execution)
            if step.update is not None:
                core.semaphores[step.update] += TRANSFER_INCREMENT
        yield


def _link_actor(core: Core, run: Run) -> Actor:
    """The actor that completes a core's matched exchanges, in order."""
    while True:
        if core.exchanges and core.exchanges[0][1].is_matched:
            step, exchange = core.exchanges.popleft()
            run.latest = step
            run.events += 1
            sender = exchange.receive(core.state)
            if run.observer:
                run.observer.receive(core.number, step.op, exchange, sender)
            if step.update is not None:
                core.semaphores[step.update] += TRANSFER_INCREMENT
        yield


def _has_ended(run: Run) -> bool:
    return run.running == 0 and not any(engine.in_flight for engine in run.engines)
