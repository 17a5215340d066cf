"""Why the literal machine has come to a stop before its end."""

from __future__ import annotations

from nki_compiler.backends.faults import fault, unequal_trips
from nki_compiler.backends.machine.concurrent.decoding import Step
from nki_compiler.backends.machine.concurrent.engine import Engine, Run
from nki_compiler.diagnostics import DeviceError

_NOTES = 4


def explain_deadlock(run: Run) -> DeviceError:
    """The cause is a meeting of the cores, if one is open, and else the earliest wait. The rest follows from it."""
    meetings: list[tuple[Step, str]] = []
    waits: list[tuple[Step, str]] = []
    for core in run.cores:
        meetings += [(step, exchange.describe()) for step, exchange in core.exchanges if not exchange.is_matched][:1]
    for engine in run.engines:
        if (step := engine.standing) and engine not in run.at_barrier:
            if step.wait and (value := engine.core.semaphores[step.wait[0]]) < step.wait[1]:
                waits.append((step, f"{_name(engine)} waits for S{step.wait[0]} >= {step.wait[1]}, which is {value}"))
            else:
                meetings.append((step, f"{_name(engine)} waits at a core_barrier for the other core"))
    if (meetings or not waits) and (error := _unequal_trips(run)):
        return error
    waits.sort(key=lambda wait: wait[0].op.get("order", 0))
    edges = [
        (step, f"{_name(engine)} waits at barrier {step.form.options['number']}")
        for engine, step in run.at_barrier.items()
    ]
    (step, cause), *others = meetings + waits + edges
    return fault("deadlock", step.site, f"deadlock: {cause}", [f"{why}, at {at.site}" for at, why in others[:_NOTES]])


def _name(engine: Engine) -> str:
    return f"the {engine.name} engine of core {engine.core.number}"


def _unequal_trips(run: Run) -> DeviceError | None:
    """The error for a core that has finished a trip of a loop which the other is not in."""
    for core in run.cores:
        others = [engine for engine in run.engines if engine.core is not core]
        steps = [step for engine, step in run.at_barrier.items() if engine.core is core]
        together = len({step.form.options["number"] for step in steps}) == 1
        if others and len(steps) == len(others) and together and steps[0].loop == steps[0].site:
            where = "has ended" if all(engine.standing is None for engine in others) else "has left it"
            return unequal_trips(steps[0].site, core.number, f"core {others[0].core.number} {where}")
    return None
