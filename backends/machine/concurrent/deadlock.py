"""Diagnoses a deadlock of the concurrent simulator."""

from __future__ import annotations

from nki_compiler.backends.faults import fault, unequal_trips
from nki_compiler.backends.machine.concurrent.decoding import Step
from nki_compiler.backends.machine.concurrent.engine import Engine, Run
from nki_compiler.diagnostics import DeviceError
from nki_compiler.dialects.trn.cfg import BarrierRole

_NOTES = 4


def explain_deadlock(run: Run) -> DeviceError:
    """The error for a run that cannot go on.

    It blames an unmatched rendezvous if there is one, and otherwise the earliest wait. The other blocked engines
    are listed in notes.
    """
    rendezvous: list[tuple[Step, str]] = []
    waits: list[tuple[Step, str]] = []
    for core in run.cores:
        rendezvous += [(step, exchange.describe()) for step, exchange in core.exchanges if not exchange.is_matched][:1]
    for engine in run.engines:
        step = engine.current
        if step and step.wait and engine not in run.at_barrier:
            (semaphore, needed), value = step.wait, engine.core.semaphores[step.wait[0]]
            if value < needed:
                waits.append((step, f"{_name(engine)} waits for S{semaphore} >= {needed}, which is {value}"))
    rendezvous += [(step, f"{party.describe()} for the other core") for party, step in run.waiting.items()]
    if (rendezvous or not waits) and (error := _unequal_trips(run)):
        return error
    waits.sort(key=lambda wait: wait[0].op.get("order", 0))
    barriers = [
        (step, f"{_name(engine)} waits at barrier {BarrierRole.of(step.op).number}")
        for engine, step in run.at_barrier.items()
    ]
    (step, cause), *others = rendezvous + waits + barriers
    return fault("deadlock", step.site, f"deadlock: {cause}", [f"{why}, at {at.site}" for at, why in others[:_NOTES]])


def _name(engine: Engine) -> str:
    return f"the {engine.name} engine of core {engine.core.number}"


def _unequal_trips(run: Run) -> DeviceError | None:
    """The error for a core that has finished a trip of a loop which the other is not in."""
    for core in run.cores:
        others = [engine for engine in run.engines if engine.core is not core]
        steps = [step for engine, step in run.at_barrier.items() if engine.core is core]
        together = len({step.barrier for step in steps}) == 1
        if others and len(steps) == len(others) and together and steps[0].loop == steps[0].site:
            where = "has ended" if all(engine.current is None for engine in others) else "has left it"
            return unequal_trips(steps[0].site, core.number, f"core {others[0].core.number} {where}")
    return None
