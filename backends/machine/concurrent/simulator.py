"""The literal machine: engines and DMA queues on bytes and registers, ordered by nothing but semaphores."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from random import Random
from typing import Any

from nki_compiler.backends.faults import StepCounter, fault
from nki_compiler.backends.machine.concurrent.deadlock import explain_deadlock
from nki_compiler.backends.machine.concurrent.decoding import DecodedCore, Step
from nki_compiler.backends.machine.concurrent.engine import Actor, Core, Engine, Run
from nki_compiler.backends.machine.concurrent.transfers import Transfer, draw_lanes
from nki_compiler.backends.machine.loop_conditions import Deciders
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, fresh_memories
from nki_compiler.backends.runtime.endless_loops import CycleDetector
from nki_compiler.target.devices import Device
from nki_compiler.target.limits import Limits
from nki_compiler.target.semaphores import TRANSFER_INCREMENT

_MALFORMED = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)
"""What the semantics may raise for operands that no verifier has seen."""


def run_literally(
    program: Sequence[DecodedCore],
    device: Device,
    inputs: Sequence[Array],
    limits: Limits,
    seed: int | None,
    observer: Observer | None,
    deciders: Sequence[Sequence[Deciders]] | None,
    memo: dict[object, Any],
) -> list[Array]:
    """`deciders` are those of each core's loops, or None for a program that is not the compiler's own."""
    memories = fresh_memories([core.tensors for core in program], device, inputs)
    cores = [Core(number, own) for number, own in enumerate(memories)]
    run = Run(cores, StepCounter(limits), None if seed is None else Random(seed), observer)
    for core, decoded in zip(cores, program):
        run.engines += [Engine(name, steps, core, run) for name, steps in decoded.streams.items()]
    for core, loops in zip(cores, deciders or ()):
        core.watches = {loop.loop: _watch(loop, core) for loop in loops}
    run.running = len(run.engines)
    if observer:
        observer.start(memories, memo)
    try:
        if run.random is None:
            _run_eagerly(run)
        else:
            _run_adversely(run, run.random)
    except _MALFORMED as error:
        if deciders is not None or run.latest is None:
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


def _watch(loop: Deciders, core: Core) -> CycleDetector:
    return loop.watch(core.registers, lambda number: core.memories[loop.tensors[number].buffer.memory])


def _run_eagerly(run: Run) -> None:
    """Each engine in turn runs until it is blocked."""
    actors = [engine.issuing() for engine in run.engines] + [_exchanging(core, run) for core in run.cores]
    events = -1
    while events != run.events:
        events = run.events
        for actor in actors:
            next(actor, None)


def _run_adversely(run: Run, random: Random) -> None:
    """Rank the actors at random and always move the first that can, with a new ranking now and then.

    Those at the end are starved for as long as the semaphores allow, which is what shows a missing wait. A DMA that
    nothing has waited for when the engines end is lost.
    """
    starters = [engine.issuing() for engine in run.engines]
    finishers = [engine.completing() for engine in run.engines] + [_exchanging(core, run) for core in run.cores]
    for engine in run.engines:
        for queue in dict.fromkeys(step.form.queue for step in engine.steps if step.is_transfer):
            if queue not in engine.core.lanes:
                lanes = draw_lanes(random)
                backlogs = engine.core.lanes[queue] = [deque() for _ in lanes]
                finishers += [_moving(lane, backlog, engine.core, run) for lane, backlog in zip(lanes, backlogs)]
    while True:
        ranking = _ranked(starters, finishers, random)
        for _ in range(random.choice((8, 64, 512))):
            events = run.events
            for actor in ranking:
                next(actor, None)
                if run.events != events:
                    break
            if run.events == events or _has_ended(run):
                return


def _ranked(starters: Sequence[Actor], finishers: Sequence[Actor], random: Random) -> list[Actor]:
    """Late completions expose a read that comes too early, and early ones a write that does."""
    delay = random.choice((-0.5, 0.0, 0.5, 1.0))
    ranks = {actor: random.random() for actor in starters} | {actor: random.random() + delay for actor in finishers}
    return sorted(ranks, key=ranks.__getitem__)


def _moving(lane: range, backlog: deque[tuple[Step, Transfer | None]], core: Core, run: Run) -> Actor:
    """Some of the DMA engines, at work on one queue."""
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


def _exchanging(core: Core, run: Run) -> Actor:
    """The link queue."""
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
