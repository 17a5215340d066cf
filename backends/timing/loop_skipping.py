"""Steps all streams through their loops together, and skips the trips that only repeat earlier ones.

If a trip does only additions and ordered compares, each register changes by a constant stride per trip, and the trips
that take the same path form one contiguous range. Bisection finds the end of that range. A trip may contain inner
loops, which are skipped in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.timing.control_flow import StreamInterpreter, StreamSegment, TimedBlock
from nki_compiler.target.alu import wrap

_EQUAL_TRIPS_BEFORE_SKIPPING = 4
_MAX_TRIP_PHASES = 10_000
"""A trip with more phases than this is not remembered, and so is never skipped."""

Positions: TypeAlias = tuple[int, ...]
"""The index of the next block of each stream."""
Values: TypeAlias = list[dict[int, int]]
"""The known registers of each stream."""


@dataclass(frozen=True, eq=False)
class PhasePath:
    """The segments that all streams execute between the same two barriers. Equal paths are interned."""

    segments: tuple[StreamSegment, ...]
    linear: bool


class SkippedTrips(NamedTuple):
    """Further trips of a loop that repeat the trip that has just ended."""

    parts: tuple[PhasePath | SkippedTrips, ...]
    trips: int
    linear: bool = True


class _Visit(NamedTuple):
    """The most recent time that the streams were at some `Positions`."""

    parts_before: int
    trip: tuple[PhasePath | SkippedTrips, ...]
    """What the streams executed since the visit before."""
    equal_trips: int
    values: Values | None


class LoopSkipper:
    """Enumerates what the streams execute. `max_trips` is a trip count that is certain to exceed the step limit."""

    def __init__(self, streams: Sequence[StreamInterpreter], max_trips: int) -> None:
        self._streams, self._max_trips = streams, max_trips
        self._paths: dict[tuple[StreamSegment, ...], PhasePath] = {}

    def parts(self, start: Positions | None = None) -> Iterator[PhasePath | SkippedTrips]:
        """Yield the phases and the skipped trips, in execution order."""
        at = start or (0,) * len(self._streams)
        history: list[PhasePath | SkippedTrips] = []
        visits: dict[Positions, _Visit] = {}
        while True:
            segments, at = zip(*(stream.run_segment(position) for stream, position in zip(self._streams, at)))
            if (path := self._paths.get(segments)) is None:
                linear = all(
                    isinstance(block, TimedBlock) and block.linear for segment in segments for block in segment.path
                )
                path = self._paths[segments] = PhasePath(segments, linear)
            yield path
            if segments[0].barrier is None:
                return
            if len(history) > _MAX_TRIP_PHASES:
                history, visits = [], {}
            history.append(path)
            last = visits.get(at)
            trip = tuple(history[last.parts_before :]) if last else ()
            equal = last.equal_trips + 1 if last and trip == last.trip else 1
            if last and last.values and last.values == self._values():  # the state repeats, so the loop never ends
                yield SkippedTrips(trip, self._max_trips)
            # Attempts back off exponentially, so a loop that cannot be skipped costs little extra.
            is_checkpoint = equal >= _EQUAL_TRIPS_BEFORE_SKIPPING and equal.bit_count() == 1
            if is_checkpoint and all(part.linear for part in trip) and (skipped := self._skip(trip, at)):
                history.append(SkippedTrips(trip, skipped))
                yield history[-1]
            visits[at] = _Visit(len(history), trip, equal, self._values() if is_checkpoint else None)

    def _values(self) -> Values:
        return [dict(stream.values) for stream in self._streams]

    def _restore(self, values: Values) -> None:
        for stream, registers in zip(self._streams, values):
            stream.values.clear()
            stream.values.update(registers)

    def _comes_next(self, trip: tuple[PhasePath | SkippedTrips, ...], at: Positions) -> bool:
        """Run the streams from `at`, and return whether they execute `trip`. It stops at the first difference."""
        return all(expected == part for expected, part in zip(trip, self.parts(at)))

    def _skip(self, trip: tuple[PhasePath | SkippedTrips, ...], at: Positions) -> int:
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
