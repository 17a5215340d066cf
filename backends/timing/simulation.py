"""Runs a module phase by phase, and simulates each distinct phase once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing.control_flow import Leg, Route
from nki_compiler.backends.timing.loop_skipping import Repeat, Stage, Walk
from nki_compiler.backends.timing.phase import deadlock, simulate_phase
from nki_compiler.backends.timing.records import Phase, Run
from nki_compiler.diagnostics import DeviceError, diagnose
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.trn import Instruction, cores_of
from nki_compiler.target.costs import PARAMETERS
from nki_compiler.target.limits import Limits

LoadedValues = Mapping[tuple[int, str], Sequence[int]]
"""What the tensor_loads of each (core, engine) read, in order."""

_SPANS_KEPT = 200
_FEW_STAGES = 16


def _too_long(limits: Limits, op: Instruction) -> DeviceError:
    message = f"device loops run more than {limits.max_steps:,} instructions"
    return DeviceError(diagnose("step-limit", op.site, message))


def _common_barrier(legs: Mapping[tuple[int, str], Leg]) -> Instruction | None:
    numbers = {leg.barrier.form.options["number"] if leg.barrier else None for leg in legs.values()}
    for (core, _), leg in legs.items():
        if leg.barrier and len(numbers) > 1:
            raise deadlock(leg.barrier, core, "every other engine to reach the same edge of this loop")
        if leg.barrier:
            return leg.barrier
    return None


def simulate(module: ModuleOp, limits: Limits, loaded: LoadedValues | None) -> Run:
    """Raises `NeedsData` if the way through the module depends on values that `loaded` does not give."""
    device, cores = device_of(module), cores_of(module)
    streams = {(number, e): ops for number, core in enumerate(cores) for e, ops in core.streams().items()}
    too_long = partial(_too_long, limits)
    routes = [
        Route(ops, device, None if loaded is None else loaded.get(key, ()), limits.max_steps, too_long)
        for key, ops in streams.items()
    ]
    launch = PARAMETERS[device].pair_launch_ns if len(cores) > 1 else PARAMETERS[device].launch_ns
    run = Run(launch, launch)
    steps_left = limits.max_steps + sum(map(len, streams.values()))
    phases: dict[Stage, Phase] = {}
    for part in _spelled_out(Walk(routes, steps_left).parts()):
        if isinstance(part, Stage):
            if part not in phases:
                legs = dict(zip(streams, part.legs))
                steps = {key: leg.steps() for key, leg in legs.items()}
                phases[part] = simulate_phase(steps, device, _common_barrier(legs))
                phases[part].first_ns = run.time_ns
                run.phases.append(phases[part])
            _note_span(run, phases[part])
        for stage, trips in _counts(part):
            phase = phases[stage]
            phase.count += trips
            run.time_ns += trips * phase.time_ns
            steps_left -= trips * sum(leg.length for leg in stage.legs)
        if steps_left < 0 and phase.barrier:
            raise too_long(phase.barrier)
    return run


def _spelled_out(parts: Iterable[Stage | Repeat]) -> Iterator[Stage | Repeat]:
    """A few skipped trips are put back, so that a short loop is drawn whole."""
    for part in parts:
        if isinstance(part, Repeat) and sum(trips for _, trips in _counts(part)) <= _FEW_STAGES:
            yield from _spelled_out(part.parts * part.trips)
        else:
            yield part


def _counts(part: Stage | Repeat, trips: int = 1) -> Iterator[tuple[Stage, int]]:
    if isinstance(part, Stage):
        yield part, trips
    else:
        for inner in part.parts:
            yield from _counts(inner, trips * part.trips)


def _note_span(run: Run, phase: Phase) -> None:
    last, start, count = run.spans[-1] if run.spans else (None, 0.0, 0)
    if last is phase and run.time_ns < start + (count + 0.5) * phase.time_ns:  # no span was left out in between
        run.spans[-1] = (phase, start, count + 1)
    elif len(run.spans) < _SPANS_KEPT or not phase.count:
        run.spans.append((phase, run.time_ns, 1))
