"""Runs a module phase by phase, and simulates each distinct phase once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing.control import Leg, Route
from nki_compiler.backends.timing.phase import deadlock, simulate_phase
from nki_compiler.backends.timing.records import Phase, Run
from nki_compiler.diagnostics import DeviceError, diagnose
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.trn import Instruction, cores_of
from nki_compiler.target.costs import PARAMETERS
from nki_compiler.target.limits import Limits

LoadedValues = Mapping[tuple[int, str], Sequence[int]]
"""What the tensor_loads of each (core, engine) read, in order."""

_SPANS_KEPT = 2000


def _too_long(limits: Limits, op: Instruction) -> DeviceError:
    message = f"device loops run more than {limits.max_steps:,} instructions"
    return DeviceError(diagnose("step-limit", op.site, message))


def _in_step(routes: Sequence[Route]) -> Iterator[tuple[tuple[Leg, ...], int]]:
    """The legs that the streams run side by side, and how many times in a row."""
    sources = [route.legs() for route in routes]
    current = [next(source) for source in sources]
    while True:
        trips = min(count for _, count in current)
        yield tuple(leg for leg, _ in current), trips
        if current[0][0].barrier is None:
            return
        current = [(leg, n - trips) if n > trips else next(source) for (leg, n), source in zip(current, sources)]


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
    known: dict[tuple[Leg, ...], Phase] = {}
    for legs, trips in _in_step(routes):
        if (phase := known.get(legs)) is None:
            steps = {key: leg.steps() for key, leg in zip(streams, legs)}
            phase = known[legs] = simulate_phase(steps, device, _common_barrier(dict(zip(streams, legs))))
            phase.first_ns = run.time_ns
            run.phases.append(phase)
        steps_left -= trips * sum(leg.length for leg in legs)
        if steps_left < 0 and phase.barrier:
            raise too_long(phase.barrier)
        _append(run, phase, trips)
    return run


def _append(run: Run, phase: Phase, trips: int) -> None:
    last, start, count = run.spans[-1] if run.spans else (None, 0.0, 0)
    if last is phase and run.time_ns < start + (count + 0.5) * phase.time_ns:  # no span was left out in between
        run.spans[-1] = (phase, start, count + trips)
    elif len(run.spans) < _SPANS_KEPT or not phase.count:
        run.spans.append((phase, run.time_ns, trips))
    phase.count += trips
    run.time_ns += trips * phase.time_ns
