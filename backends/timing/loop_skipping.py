"""Takes all streams through their loops side by side, and skips the trips that only repeat earlier ones.

Where a trip does only additions and ordered compares, each register moves by a fixed stride a trip, and the trips that
take one way form an unbroken range. Its end is found by bisection. A trip may hold inner loops, skipped in their turn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.timing.control_flow import Block, Leg, Route
from nki_compiler.target.alu import wrap

_EQUAL_TRIPS_BEFORE_SKIPPING = 4
_LONGEST_TRIP = 10_000
"""In stages. A longer one is not remembered, and so not skipped."""

Positions: TypeAlias = tuple[int, ...]
"""The next block of each stream."""
Values: TypeAlias = list[dict[int, int | None]]
"""The registers of each stream."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The legs that the streams run side by side. Equal ones are one object."""

    legs: tuple[Leg, ...]
    linear: bool


class Repeat(NamedTuple):
    """More trips like the one that has just ended."""

    parts: tuple[Stage | Repeat, ...]
    trips: int
    linear: bool = True


class _Visit(NamedTuple):
    """The last time that the streams stood at some place."""

    parts_before: int
    trip: tuple[Stage | Repeat, ...]
    """What they had run since the time before."""
    equal_trips: int
    values: Values | None


class Walk:
    """`most_trips` is a count that is sure to pass the limit on steps."""

    def __init__(self, routes: Sequence[Route], most_trips: int) -> None:
        self._routes, self._most_trips = routes, most_trips
        self._stages: dict[tuple[Leg, ...], Stage] = {}

    def parts(self, start: Positions | None = None) -> Iterator[Stage | Repeat]:
        """All that runs, in order."""
        at = start or (0,) * len(self._routes)
        history: list[Stage | Repeat] = []
        visits: dict[Positions, _Visit] = {}
        while True:
            legs, at = zip(*(route.follow(position) for route, position in zip(self._routes, at)))
            if (stage := self._stages.get(legs)) is None:
                linear = all(isinstance(block, Block) and block.linear for leg in legs for block in leg.path)
                stage = self._stages[legs] = Stage(legs, linear)
            yield stage
            if legs[0].barrier is None:
                return
            if len(history) > _LONGEST_TRIP:
                history, visits = [], {}
            history.append(stage)
            last = visits.get(at)
            trip = tuple(history[last.parts_before :]) if last else ()
            equal = last.equal_trips + 1 if last and trip == last.trip else 1
            if last and last.values and last.values == self._values():  # nothing has changed, so it never ends
                yield Repeat(trip, self._most_trips)
            # Looking again only after twice as many trips keeps it cheap for a loop that cannot be skipped.
            look = equal >= _EQUAL_TRIPS_BEFORE_SKIPPING and equal.bit_count() == 1
            if look and all(part.linear for part in trip) and (skipped := self._skip(trip, at)):
                history.append(Repeat(trip, skipped))
                yield history[-1]
            visits[at] = _Visit(len(history), trip, equal, self._values() if look else None)

    def _values(self) -> Values:
        return [dict(route.values) for route in self._routes]

    def _restore(self, values: Values) -> None:
        for route, registers in zip(self._routes, values):
            route.values.clear()
            route.values.update(registers)

    def _runs(self, trip: tuple[Stage | Repeat, ...], at: Positions) -> bool:
        """Whether that trip comes next. It stops at the first difference."""
        return all(expected == part for expected, part in zip(trip, self.parts(at)))

    def _skip(self, trip: tuple[Stage | Repeat, ...], at: Positions) -> int:
        """Move the registers past the further trips that take the same way, and count them."""
        start = self._values()
        self._runs(trip, at)
        strides = [
            {n: new - old for n, old in before.items() if old is not None and (new := after[n]) is not None}
            for before, after in zip(start, self._values())
        ]

        def after(trips: int) -> Values:
            return [
                {n: value if value is None else value + trips * stride.get(n, 0) for n, value in registers.items()}
                for registers, stride in zip(start, strides)
            ]

        def repeats(number: int) -> bool:
            """Whether that trip from now takes the same way and moves the registers by their strides, unwrapped."""
            self._restore(values := after(number))
            wrapped = any(v is not None and v != wrap(v, 32) for registers in values for v in registers.values())
            return not wrapped and self._runs(trip, at) and self._values() == after(number + 1)

        good, bad = (2, 4) if repeats(0) and repeats(1) else (0, 0)
        while 0 < good < self._most_trips and repeats(bad - 1):
            good, bad = bad, 2 * bad
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if repeats(middle - 1) else (good, middle)
        self._restore(after(good))
        return good
