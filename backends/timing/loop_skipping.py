"""Steps all streams through their loops together, and skips the trips that only repeat earlier ones.

If a trip does only additions and ordered compares, each register changes by a constant stride per trip, and the trips
that take the same path form one contiguous range. Bisection finds the end of that range. A trip may contain inner
loops, which are skipped in the same way.

Bisection runs a trip many times, which in a nest would cost time exponential in the depth. So the last run of each
loop is memoized, and is replayed when the loop is entered with the same values in the registers that it uses.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.timing.control_flow import StreamInterpreter, StreamSegment, TimedBlock
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.alu import wrap

_EQUAL_TRIPS_BEFORE_SKIPPING = 4
_MAX_TRIP_PHASES = 10_000
"""A trip with more phases than this is not remembered, and so is never skipped."""
_MAX_REPLAYED_PARTS = 200
"""A memoized run with more parts than this is replayed as one skipped trip."""

Positions: TypeAlias = tuple[int, ...]
"""The index of the next block of each stream."""
Values: TypeAlias = list[dict[int, int]]
"""The known registers of each stream."""


@dataclass(frozen=True, eq=False)
class PhasePath:
    """The segments that all streams execute between the same two barriers. Equal paths are interned."""

    segments: tuple[StreamSegment, ...]
    linear: bool

    @cached_property
    def registers(self) -> set[tuple[int, int]]:
        """The (stream, position) of each register that the path reads or writes."""
        blocks = ((stream, block) for stream, segment in enumerate(self.segments) for block in segment.path)
        return {(stream, n) for stream, block in blocks if isinstance(block, TimedBlock) for n in block.positions}


@dataclass(frozen=True)
class SkippedTrips:
    """Further trips of a loop that repeat the trip that has just ended, or a long repeat of a whole inner loop."""

    parts: tuple[PhasePath | SkippedTrips, ...]
    trips: int
    linear: bool = True

    @cached_property
    def counts(self) -> Counter[PhasePath]:
        """The number of times that each phase path runs."""
        counts: Counter[PhasePath] = Counter()
        for part in self.parts:
            for path, count in counts_of(part):
                counts[path] += count * self.trips
        return counts


Parts: TypeAlias = tuple[PhasePath | SkippedTrips, ...]


def counts_of(part: PhasePath | SkippedTrips) -> Iterable[tuple[PhasePath, int]]:
    """Each phase path in a part, with the number of times that it runs."""
    return ((part, 1),) if isinstance(part, PhasePath) else part.counts.items()


class _LoopRun(NamedTuple):
    """One run of a loop, from its entry barrier to its last latch barrier."""

    parts: Parts
    end: Positions
    registers: list[tuple[int, int]]
    before: list[int | None]
    after: list[int | None]
    """The values of `registers`, with None for an unknown one."""


class _Visit(NamedTuple):
    """The most recent time that the streams were at some `Positions`."""

    parts_before: int
    trip: Parts
    """What the streams executed since the visit before."""
    equal_trips: int
    values: Values | None


class LoopSkipper:
    """Enumerates what the streams execute. `max_trips` is a trip count that is certain to exceed the step limit."""

    def __init__(self, streams: Sequence[StreamInterpreter], max_trips: int) -> None:
        self._streams, self._max_trips = streams, max_trips
        self._paths: dict[tuple[StreamSegment, ...], PhasePath] = {}
        self._loop_runs: dict[Positions, _LoopRun] = {}
        """The last run of each loop, by the positions after its entry barrier."""

    def parts(self) -> Iterator[PhasePath | SkippedTrips]:
        """Yield the phases and the skipped trips, in execution order."""
        for parts in self._advance((0,) * len(self._streams), memoizes=True):
            yield from parts

    def _advance(self, at: Positions, *, memoizes: bool) -> Iterator[Parts]:
        """Run the streams from `at`. At each yield, the registers are as the parts yielded so far leave them."""
        history: list[PhasePath | SkippedTrips] = []
        visits: dict[Positions, _Visit] = {}
        entries: dict[int, tuple[Positions, int, Values]] = {}  # the state at the entry of each running loop
        while True:
            if (run := self._loop_runs.get(at)) and self._replay(run):
                history += run.parts
                at = run.end
                yield run.parts
            segments, at = zip(*(stream.run_segment(position) for stream, position in zip(self._streams, at)))
            if (path := self._paths.get(segments)) is None:
                linear = all(
                    isinstance(block, TimedBlock) and block.linear for segment in segments for block in segment.path
                )
                path = self._paths[segments] = PhasePath(segments, linear)
            yield (path,)
            if segments[0].barrier is None:
                return
            if len(history) > _MAX_TRIP_PHASES:
                history, visits, entries = [], {}, {}
            history.append(path)
            last = visits.get(at)
            trip = tuple(history[last.parts_before :]) if last else ()
            equal = last.equal_trips + 1 if last and trip == last.trip else 1
            if last and last.values and last.values == self._values():  # the state repeats, so the loop never ends
                yield (SkippedTrips(trip, self._max_trips),)
            # Attempts back off exponentially, so a loop that cannot be skipped costs little extra.
            is_checkpoint = equal >= _EQUAL_TRIPS_BEFORE_SKIPPING and equal.bit_count() == 1
            if is_checkpoint and all(part.linear for part in trip) and (skipped := self._skip(trip, at)):
                history.append(SkippedTrips(trip, skipped))
                yield (history[-1],)
            visits[at] = _Visit(len(history), trip, equal, self._values() if is_checkpoint else None)
            loop, is_latch = BarrierRole.of(segments[0].barrier)
            if memoizes and not is_latch:
                entries[loop] = at, len(history), self._values()
            elif loop in entries and not self._streams[0].branches_at(at[0]):
                start, parts_before, values = entries.pop(loop)
                self._loop_runs[start] = self._loop_run(tuple(history[parts_before:]), at, values)

    def _loop_run(self, parts: Parts, end: Positions, before: Values) -> _LoopRun:
        whole = SkippedTrips(parts, 1, all(part.linear for part in parts))
        registers = list(set().union(*(path.registers for path in whole.counts)))
        old, new = ([values[stream].get(n) for stream, n in registers] for values in (before, self._values()))
        return _LoopRun(parts if len(parts) <= _MAX_REPLAYED_PARTS else (whole,), end, registers, old, new)

    def _replay(self, run: _LoopRun) -> bool:
        """If the registers are as they were before a run, set them as they were after it and return True."""
        if [self._streams[stream].values.get(n) for stream, n in run.registers] != run.before:
            return False
        for (stream, n), value in zip(run.registers, run.after):
            if value is None:
                self._streams[stream].values.pop(n, None)
            else:
                self._streams[stream].values[n] = value
        return True

    def _values(self) -> Values:
        return [dict(stream.values) for stream in self._streams]

    def _restore(self, values: Values) -> None:
        for stream, registers in zip(self._streams, values):
            stream.values.clear()
            stream.values.update(registers)

    def _comes_next(self, trip: Parts, at: Positions) -> bool:
        """Run the streams from `at`, and return whether they execute `trip`. It stops at the first difference."""
        done = 0
        for parts in self._advance(at, memoizes=False):
            if parts != trip[done : done + len(parts)]:
                return False
            if (done := done + len(parts)) == len(trip):
                return True
        return False

    def _skip(self, trip: Parts, at: Positions) -> int:
        """Advance the registers past all further trips that take the same path, and return how many there are."""
        start = self._values()
        self._comes_next(trip, at)
        strides = [
            {n: after[n] - old for n, old in before.items() if n in after}
            for before, after in zip(start, self._values())
        ]

        def after(trips: int) -> Values:
            return [
                {n: value + trips * stride.get(n, 0) for n, value in registers.items()}
                for registers, stride in zip(start, strides)
            ]

        def repeats(number: int) -> bool:
            """Whether the trip `number` trips ahead takes the same path, with the same strides and no overflow."""
            self._restore(values := after(number))
            wrapped = any(v != wrap(v, 32) for registers in values for v in registers.values())
            return not wrapped and self._comes_next(trip, at) and self._values() == after(number + 1)

        good, bad = (2, 4) if repeats(0) and repeats(1) else (0, 0)
        while 0 < good < self._max_trips and repeats(bad - 1):
            good, bad = bad, 2 * bad
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if repeats(middle - 1) else (good, middle)
        self._restore(after(good))
        return good
