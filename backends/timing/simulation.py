"""Runs a module phase by phase, and simulates each distinct phase once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing.control_flow import StreamInterpreter, StreamSegment
from nki_compiler.backends.timing.loop_skipping import LoopSkipper, PhasePath, SkippedTrips, counts_of
from nki_compiler.backends.timing.phase import deadlock, simulate_phase
from nki_compiler.backends.timing.records import Phase, Run, Span
from nki_compiler.diagnostics import DeviceError, diagnose
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.trn import Instruction, cores_of
from nki_compiler.dialects.trn.cfg import BarrierRole, ControlFlowGraph
from nki_compiler.target.costs import PARAMETERS
from nki_compiler.target.limits import Limits

LoadedValues = Mapping[tuple[int, str], Sequence[int]]
"""The values that the tensor_loads of each (core, engine) read, in order."""

_MAX_SPANS = 200
_MAX_EXPANDED_PHASES = 16


def _too_long(limits: Limits, op: Instruction) -> DeviceError:
    message = f"device loops run more than {limits.max_steps:,} instructions"
    return DeviceError(diagnose("step-limit", op.site, message))


def _common_barrier(segments: Mapping[tuple[int, str], StreamSegment]) -> Instruction | None:
    """The barrier at which all segments end, or None if all streams end. Anything else is a deadlock."""
    roles = {BarrierRole.of(segment.barrier) if segment.barrier else None for segment in segments.values()}
    for (core, _), segment in segments.items():
        if segment.barrier and len(roles) > 1:
            raise deadlock(segment.barrier, core, "every other engine to reach the same edge of this loop")
        if segment.barrier:
            return segment.barrier
    return None


def simulate(module: ModuleOp, limits: Limits, loaded: LoadedValues | None) -> Run:
    """Time a module. Raises `NeedsData` if its control flow depends on values that `loaded` does not give."""
    device, cores = device_of(module), cores_of(module)
    streams = {
        (number, engine): ControlFlowGraph(ops, engine)
        for number, core in enumerate(cores)
        for engine, ops in core.streams().items()
    }
    too_long = partial(_too_long, limits)
    interpreters = [
        StreamInterpreter(graph, device, None if loaded is None else loaded.get(key, ()), limits.max_steps, too_long)
        for key, graph in streams.items()
    ]
    launch = PARAMETERS[device].launch_ns
    run = Run(launch, launch)
    steps_left = limits.max_steps + sum(len(graph.ops) for graph in streams.values())
    phases: dict[PhasePath, Phase] = {}
    for part in _expand_short_skips(LoopSkipper(interpreters, steps_left).parts()):
        if isinstance(part, PhasePath) and part not in phases:
            segments = dict(zip(streams, part.segments))
            steps = {key: segment.steps() for key, segment in segments.items()}
            phases[part] = simulate_phase(steps, device, _common_barrier(segments))
            phases[part].first_ns = run.time_ns
            run.phases.append(phases[part])
        in_span = isinstance(part, PhasePath) and _record_span(run, phases[part])
        for path, trips in counts_of(part):
            phase = phases[path]
            phase.count += trips
            if not in_span:
                run.spans[-1].omitted[phase] += trips
            run.time_ns += trips * phase.time_ns
            steps_left -= trips * sum(segment.length for segment in path.segments)
        if steps_left < 0 and phase.barrier:
            raise too_long(phase.barrier)
    return run


def _expand_short_skips(parts: Iterable[PhasePath | SkippedTrips]) -> Iterator[PhasePath | SkippedTrips]:
    """Turn a small number of skipped trips back into phases, so that timelines draw a short loop in full."""
    for part in parts:
        if isinstance(part, SkippedTrips) and part.counts.total() <= _MAX_EXPANDED_PHASES:
            yield from _expand_short_skips(part.parts * part.trips)
        else:
            yield part


def _record_span(run: Run, phase: Phase) -> bool:
    """Add the next run of a phase to the spans, and return whether there was room for it."""
    if run.spans and (last := run.spans[-1]).phase is phase and not last.omitted:
        run.spans[-1] = last._replace(trips=last.trips + 1)
    elif len(run.spans) < _MAX_SPANS or not phase.count:
        run.spans.append(Span(phase, run.time_ns, 1, Counter()))
    else:
        return False
    return True
