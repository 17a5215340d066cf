"""The run laid out on one clock: what a trace, a page or a memory map is drawn from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from nki_compiler.backends.timing.records import Phase, Record, Run
from nki_compiler.dialects.trn import Instruction, Tensor

TRIPS_SHOWN = 8
"""Of equal trips in a row."""
REPEATED_EVENTS = 50_000
"""The most events that repeat ones already shown."""


class Event(NamedTuple):
    """An instruction on its engine or, with the engine "dma", a stretch in which a transfer moves data.

    Events of one sequencer never overlap from start to end. Those of "dma" do where they take different DMA engines.
    """

    core: int
    engine: str
    op: Instruction
    start_ns: float
    end_ns: float
    done_ns: float
    """When its result is visible."""
    critical: bool
    """The instruction lies on the critical path."""


class Interval(NamedTuple):
    """A stretch without events, on all engines."""

    kind: str
    """One of "launch", "barrier", and "repeats" for loop trips that are left out."""
    start_ns: float
    end_ns: float


class Lifetime(NamedTuple):
    """A tile from its first use to its last. One that lives within a loop's trip has a lifetime for each trip."""

    core: int
    tensor: Tensor
    start_ns: float
    end_ns: float


@dataclass(frozen=True)
class MemoryUse:
    """SBUF or PSUM of one core, in bytes a partition."""

    core: int
    memory: str
    peak_bytes: int
    """The most that is live at one time."""
    extent_bytes: int
    """The end of the highest tile."""
    capacity_bytes: int


@dataclass
class Timeline:
    """Every instruction that runs is here at least once. Long loops show their first trips."""

    events: list[Event] = field(default_factory=list)
    """By start."""
    intervals: list[Interval] = field(default_factory=list)
    lifetimes: list[Lifetime] = field(default_factory=list)


def _shown(run: Run) -> Iterator[tuple[Phase, float]]:
    """The trips to draw, and when each starts."""
    budget = REPEATED_EVENTS
    for phase, start, trips in run.spans:
        size = sum(map(len, phase.records.values()))
        for trip in range(min(trips, TRIPS_SHOWN)):
            repeated = trip > 0 or start != phase.first_ns
            if repeated and size > budget:
                break
            budget -= repeated * size
            yield phase, start + trip * phase.time_ns


def _events(phase: Phase, at: float, critical: Collection[Record]) -> Iterator[Event]:
    for (core, engine), records in phase.records.items():
        for r in records:
            if r.cost.issue_ns:
                yield Event(core, engine, r.op, at + r.start, at + r.free, at + r.done, r in critical)
    for core, turns in enumerate(phase.turns):
        for turn in turns:
            r = turn.record
            yield Event(core, "dma", r.op, at + turn.start, at + turn.end, at + r.done, r in critical)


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
    # The last trip of a loop leaves it by another way, so it is another phase, but it ends in the same barrier.
    barriers: defaultdict[tuple[int, int], set[Instruction | None]] = defaultdict(set)
    for phase, used in uses.items():
        for tile in used:
            barriers[tile].add(phase.barrier)
    spans: dict[tuple[int, int, int], tuple[float, float]] = {}
    for trip, (phase, at) in enumerate(_shown(run)):
        for tile, (start, end) in uses[phase].items():
            key = (*tile, trip if len(barriers[tile]) == 1 else -1)
            spans[key] = (spans[key][0] if key in spans else at + start, at + end)
    found = [Lifetime(core, tensors[core][index], *span) for (core, index, _), span in spans.items()]
    return sorted(found, key=lambda lifetime: lifetime.start_ns)


def lay_out(run: Run, lives: list[Lifetime], critical: Collection[Record]) -> Timeline:
    timeline, now = Timeline([], [Interval("launch", 0.0, run.launch_ns)], lives), run.launch_ns

    def skip_to(time: float) -> None:
        if time > now + 1:  # no phase is that short, so anything less is rounding
            timeline.intervals.append(Interval("repeats", now, time))

    for phase, at in _shown(run):
        skip_to(at)
        timeline.events += sorted(_events(phase, at, critical), key=lambda event: event.start_ns)
        now = at + phase.time_ns
        if phase.barrier:
            timeline.intervals.append(Interval("barrier", at + phase.drained_ns, now))
    skip_to(run.time_ns)
    return timeline


def _in_memory(lives: list[Lifetime], core: int, memory: str) -> list[Lifetime]:
    return [life for life in lives if life.core == core and life.tensor.buffer.memory == memory]


def live_bytes(lives: list[Lifetime], core: int, memory: str) -> list[tuple[float, int]]:
    """(time, bytes a partition that are live from then on)"""
    tiles = _in_memory(lives, core, memory)
    changes = [(life.start_ns, life.tensor.buffer.bytes) for life in tiles]
    changes += [(life.end_ns, -life.tensor.buffer.bytes) for life in tiles]
    changes.sort()
    return list(zip((time for time, _ in changes), accumulate(change for _, change in changes)))


def memory_use(lives: list[Lifetime], core: int, memory: str, capacity: int) -> MemoryUse:
    tiles = [life for life in _in_memory(lives, core, memory) if life.tensor.address < capacity]  # no spilled register
    peak = max((live for _, live in live_bytes(tiles, core, memory)), default=0)
    extent = max((life.tensor.address + life.tensor.buffer.bytes for life in tiles), default=0)
    # Tiles that alias each other, or lie in different partitions, count twice in the sum.
    return MemoryUse(core, memory, min(peak, extent), extent, capacity)
