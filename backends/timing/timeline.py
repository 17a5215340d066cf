"""Lays a run out on one clock. Traces, HTML pages and memory maps are drawn from this timeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise
from math import inf
from typing import NamedTuple

from nki_compiler.backends.timing.critical import Segment
from nki_compiler.backends.timing.records import DmaSlice, Phase, Record, Run
from nki_compiler.backends.timing.usage import stall_cause
from nki_compiler.dialects.trn import Instruction, Tensor
from nki_compiler.dialects.trn.cfg import BarrierRole

TRIPS_SHOWN = 24
"""The most consecutive equal trips that are drawn."""
REPEATED_EVENTS = 50_000
"""The most events that are drawn for trips after the first."""
INTERVAL_NAMES = {"launch": "launch", "barrier": "loop barrier", "repeats": "further trips, not drawn"}


class Event(NamedTuple):
    """An instruction on its engine or, with the engine "dma" or "collectives", a time slice of its transfer.

    The events of one engine never overlap from start to end. Those of "dma" overlap when they use different DMA
    engines.
    """

    core: int
    engine: str
    op: Instruction
    start_ns: float
    end_ns: float
    done_ns: float
    """When its result is visible."""
    critical: bool
    """Whether the instruction is on the critical path."""
    waited_for: str | None = None
    """Why the engine stood idle before it, if it did."""
    released_by: Instruction | None = None
    """The instruction that ended that wait."""


class PathSpan(NamedTuple):
    """A segment of the critical path, placed in one trip."""

    segment: Segment
    start_ns: float
    end_ns: float


class Interval(NamedTuple):
    """A period without events on any engine."""

    kind: str
    """One of "launch", "barrier", and "repeats" for loop trips that are left out."""
    start_ns: float
    end_ns: float


class Fold(NamedTuple):
    """The loop trips that one "repeats" interval stands for."""

    barrier: Instruction
    """A barrier of the outermost loop that has trips here. Its site is the loop's."""
    trips: int
    """How many trips of that loop end here. It is 0 if only a part of one trip is left out."""


class Lifetime(NamedTuple):
    """A tile from its first use to its last, be that in a trip that is drawn or in one that is left out.

    A tile that a loop's body allocates has a lifetime for each trip that is drawn.
    """

    core: int
    tensor: Tensor
    start_ns: float
    end_ns: float


@dataclass(frozen=True)
class MemoryUse:
    """The use of one core's SBUF or PSUM, in bytes per partition."""

    core: int
    memory: str
    peak_bytes: int
    """The most bytes that are live at one time."""
    extent_bytes: int
    """The end of the highest tile."""
    capacity_bytes: int
    peak_ns: float = 0.0
    """When the peak is first reached."""


@dataclass
class Timeline:
    """The events of a run. Every instruction that runs appears at least once; long loops show their first trips."""

    events: list[Event] = field(default_factory=list)
    """The events, sorted by start time."""
    intervals: list[Interval] = field(default_factory=list)
    lifetimes: list[Lifetime] = field(default_factory=list)
    path: list[PathSpan] = field(default_factory=list)
    """The critical path after the launch."""
    folds: dict[Interval, Fold] = field(default_factory=dict)
    """What each "repeats" interval leaves out."""

    def lanes(self, core: int, engine: str) -> list[list[Event]]:
        """An engine's events, in as few rows as keep them from overlapping. Only "dma" can need more than one."""
        events = [event for event in self.events if event.engine == engine and event.core == core]
        if engine != "dma":
            return [events] if events else []
        lanes: list[list[Event]] = []
        for event in events:
            free = next((lane for lane in lanes if lane[-1].end_ns <= event.start_ns), None)
            if free is None:
                lanes.append(free := [])
            free.append(event)
        return lanes


class _Gap(NamedTuple):
    """Consecutive runs of phases that are not drawn."""

    runs: Counter[Phase]
    end_ns: float


def _layout(run: Run) -> Iterator[tuple[Phase | _Gap, float]]:
    """Yield each run of a phase that is drawn, and each gap between those, with its start time."""
    budget, now, omitted = REPEATED_EVENTS, run.launch_ns, Counter[Phase]()
    for phase, start, trips, omitted_after in run.spans:
        size = sum(map(len, phase.records.values()))
        for trip in range(trips):
            repeated = trip > 0 or start != phase.first_ns
            if trip == TRIPS_SHOWN or (repeated and size > budget):
                omitted[phase] += trips - trip
                break
            budget -= repeated * size
            at = start + trip * phase.time_ns
            if omitted:
                yield _Gap(omitted, at), now
                omitted = Counter()
            yield phase, at
            now = at + phase.time_ns
        omitted.update(omitted_after)
    if omitted:
        yield _Gap(omitted, run.time_ns), now


def _ended_trips(runs: Mapping[Phase, int]) -> Counter[int]:
    """How many trips of each loop end in some runs of phases."""
    trips = Counter[int]()
    for phase, count in runs.items():
        if phase.barrier and (role := BarrierRole.of(phase.barrier)).is_latch:
            trips[role.loop] += count
    return trips


def _events(phase: Phase, at: float, critical: Collection[Record]) -> Iterator[Event]:
    for (core, engine), records in phase.records.items():
        for r in records:
            if r.cost.issue_ns:
                cause = r.cause.record if isinstance(r.cause, DmaSlice) else r.cause
                wait = (stall_cause(r), cause and cause.op) if r.stall else (None, None)
                yield Event(core, engine, r.op, at + r.start, at + r.free, at + r.done, r in critical, *wait)
    for core, slices in enumerate(phase.slices):
        for dma_slice in slices:
            r = dma_slice.record
            assert r.cost.transfer is not None
            yield Event(
                core, r.cost.transfer.unit, r.op, at + dma_slice.start, at + dma_slice.end, at + r.done, r in critical
            )


def _uses(phase: Phase, tensors: Sequence[Sequence[Tensor]]) -> dict[tuple[int, int], tuple[float, float]]:
    """For each (core, tile), the start of its first use in a phase and the end of its last."""
    uses: dict[tuple[int, int], tuple[float, float]] = {}
    for (core, _), records in phase.records.items():
        for record in records:
            for index in record.op.placement.tensors:
                if tensors[core][index].buffer.on_chip:
                    start, end = uses.get((core, index), (record.start, record.done))
                    uses[core, index] = (min(start, record.start), max(end, record.done))
    return uses


def lifetimes(run: Run, tensors: Sequence[Sequence[Tensor]]) -> list[Lifetime]:
    uses = {phase: _uses(phase, tensors) for phase in run.phases}
    trips = Counter[int | None]()
    spans: dict[tuple[int, int, int], tuple[float, float]] = {}

    def extend(core: int, index: int, start: float, end: float) -> None:
        key = core, index, trips[tensors[core][index].loop]
        spans[key] = (spans[key][0] if key in spans else start, end)

    for part, at in _layout(run):
        if isinstance(part, _Gap):
            ended = _ended_trips(part.runs)
            for core, index in chain.from_iterable(uses[phase] for phase in part.runs):
                if tensors[core][index].loop not in ended:
                    extend(core, index, at, part.end_ns)
        else:
            ended = _ended_trips({part: 1})
            for tile, (start, end) in uses[part].items():
                extend(*tile, at + start, at + end)
        trips.update(ended.keys())
    found = [Lifetime(core, tensors[core][index], *span) for (core, index, _), span in spans.items()]
    return sorted(found, key=lambda lifetime: lifetime.start_ns)


def _fold(gap: _Gap) -> Fold:
    # Only the last phase has no barrier, and that one is always drawn. A loop has a lower number than those inside it.
    barriers = {BarrierRole.of(phase.barrier): phase.barrier for phase in gap.runs if phase.barrier}
    role = min(barriers, key=lambda role: (not role.is_latch, role.loop))
    return Fold(barriers[role], _ended_trips(gap.runs)[role.loop])


def build_timeline(run: Run, lives: list[Lifetime], paths: Mapping[Phase, list[Segment]]) -> Timeline:
    critical = {segment.record for path in paths.values() for segment in path if segment.record}
    timeline = Timeline([], [Interval("launch", 0.0, run.launch_ns)], lives)
    for part, at in _layout(run):
        if isinstance(part, _Gap):
            timeline.intervals.append(interval := Interval("repeats", at, part.end_ns))
            timeline.folds[interval] = _fold(part)
            continue
        timeline.events += sorted(_events(part, at, critical), key=lambda event: event.start_ns)
        edges = accumulate((segment.time_ns / part.count for segment in paths[part]), initial=at)
        timeline.path += (PathSpan(segment, *span) for segment, span in zip(paths[part], pairwise(edges)))
        if part.barrier:
            timeline.intervals.append(Interval("barrier", at + part.drained_ns, at + part.time_ns))
    return timeline


def in_memory(lives: list[Lifetime], core: int, memory: str, capacity: float = inf) -> list[Lifetime]:
    """The lifetimes of the tiles in one memory. Register spill slots, which lie past `capacity`, are left out."""
    here = (life for life in lives if life.core == core and life.tensor.buffer.memory == memory)
    return [life for life in here if life.tensor.address < capacity]


def live_bytes(lives: list[Lifetime], core: int, memory: str) -> list[tuple[float, int]]:
    """The live bytes per partition over time, as (time, bytes from then on)."""
    tiles = in_memory(lives, core, memory)
    changes = [(life.start_ns, life.tensor.buffer.bytes) for life in tiles]
    changes += [(life.end_ns, -life.tensor.buffer.bytes) for life in tiles]
    changes.sort()
    return list(zip((time for time, _ in changes), accumulate(change for _, change in changes)))


def memory_use(lives: list[Lifetime], core: int, memory: str, capacity: int) -> MemoryUse:
    tiles = in_memory(lives, core, memory, capacity)
    peak_ns, peak = max(live_bytes(tiles, core, memory), key=lambda change: change[1], default=(0.0, 0))
    extent = max((life.tensor.address + life.tensor.buffer.bytes for life in tiles), default=0)
    # Tiles that alias each other, or lie in different partitions, count twice in the sum.
    return MemoryUse(core, memory, min(peak, extent), extent, capacity, peak_ns)
