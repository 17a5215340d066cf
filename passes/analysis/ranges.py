"""The values that scalars take.

`Ranges` answers two questions. What may a scalar be? That is an interval, and never too narrow. What is it sure to be
on some trip? Those are witnesses: trips that are certain to run, on which it was worked out exactly. An interval can
clear an op, and only a witness can convict one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of
from nki_compiler.passes.analysis.scalars import BINARY_OPS, DIVISION_OPS
from nki_compiler.target.alu import ALU_OPERATORS

_MOST_TERMS = 8
_MOST_TRIPS = 16
"""Bounds on the work for each op. Past them the answers are still true, only less sharp."""


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @staticmethod
    @cache
    def of_width(width: int) -> Interval:
        half = 1 << max(width - 1, 0)
        return Interval(-half, half - 1)

    def holds(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high

    def misses(self, other: Interval) -> bool:
        return other.high < self.low or self.high < other.low


@dataclass(eq=False)
class Trip:
    """One run of a block that is certain to happen, whatever the data."""

    outer: Trip | None = None
    variables: tuple[int, ...] = ()
    """The variables of the loops around the block, outermost first."""
    known: dict[int, int] = field(default_factory=dict)
    """The scalars that are known exactly, by their ids."""


class Witness(NamedTuple):
    """On this trip, a value is sure to lie in this interval."""

    trip: Trip
    value: Interval


class _Sum(NamedTuple):
    """`constant + Σ factor * unknown`, with the unknowns by their ids. It lets `i - i` cancel."""

    constant: int
    terms: dict[int, int]

    def plus(self, other: _Sum, sign: int) -> _Sum:
        terms = {key: self.terms.get(key, 0) + sign * other.terms.get(key, 0) for key in self.terms | other.terms}
        return _Sum(self.constant + sign * other.constant, {key: factor for key, factor in terms.items() if factor})

    def times(self, factor: int) -> _Sum:
        return _Sum(0, {}).plus(self, factor)


class Ranges:
    """The range analysis of one `nki.core`. It takes illegal IR too, and knows nothing of the values at fault."""

    def __init__(self, core: nki.CoreOp) -> None:
        self.wraps: list[tuple[Any, Witness]] = []
        """The ops that are sure to wrap, each with its true result."""
        self.zero_divisions: list[tuple[Any, Trip]] = []
        self._intervals: dict[int, Interval] = {}
        self._sums: dict[int, _Sum] = {}
        self._trips: dict[int, list[Trip]] = {}
        self._exact_somewhere: set[int] = set()
        """The scalars that some trip may know better than their interval does."""
        self._postponed: list[tuple[Any, Interval | None, list[Trip]]] = []
        """Arithmetic that cannot go wrong. It is worked out trip by trip only if something after it needs that."""
        self._visit(core.block, [Trip()], {})

    def interval(self, value: SSAValue) -> Interval:
        """All that a scalar may be."""
        return self._intervals.get(id(value)) or Interval.of_width(nki.width_of(value))

    def witnesses(self, value: SSAValue, user: Operation) -> Iterator[Witness]:
        """What a scalar is on some trips on which `user` is sure to run. Nothing, if it may never run."""
        for trip in self._trips.get(id(user.parent), ()):
            yield Witness(trip, self._on(trip, value))

    def _on(self, trip: Trip | None, value: SSAValue) -> Interval:
        if id(value) not in self._exact_somewhere:
            return self.interval(value)
        if self._postponed:
            postponed, self._postponed = self._postponed, []
            for work in postponed:
                self._run(*work)
        while trip is not None:
            if (exact := trip.known.get(id(value))) is not None:
                return Interval(exact, exact)
            trip = trip.outer
        return self.interval(value)

    def _sum(self, value: SSAValue) -> _Sum:
        if id(value) not in self._sums:
            low, high = self._intervals[id(value)] = self.interval(value)
            self._sums[id(value)] = _Sum(low, {}) if low == high else _Sum(0, {id(value): 1})
        return self._sums[id(value)]

    def _visit(self, block: Block, trips: list[Trip], registers: dict[int, SSAValue]) -> None:
        self._trips[id(block)] = trips
        for op in ops_of(block):
            kind, operands = type(op), operands_of(op)
            if kind is nki.ConstantOp:
                exact = Interval(*[op.get("value")] * 2)
                if self.interval(op.results[0]).holds(exact):
                    self._intervals[id(op.results[0])] = exact
            elif kind in BINARY_OPS:
                if nki.width_of(operands[0]) == nki.width_of(operands[1]) == nki.width_of(op.results[0]) >= 32:
                    self._arithmetic(op, trips)
            elif kind is nki.RegisterMoveOp:
                registers[id(operands[0])] = operands[1]
            elif kind is nki.RegisterReadOp and nki.width_of(registers.get(id(operands[0]), operands[0])) == 32:
                self._copy(op.results[0], registers[id(operands[0])], trips)
            elif kind is nki.ForOp or kind is nki.WhileOp:
                for inner in all_ops_of(op.block):
                    if type(inner) is nki.RegisterMoveOp:
                        registers.pop(id(operands_of(inner)[0]), None)
                self._visit(op.block, self._loop(op, trips) if kind is nki.ForOp else [], dict(registers))

    def _copy(self, result: SSAValue, source: SSAValue, trips: list[Trip]) -> None:
        self._sums[id(result)], self._intervals[id(result)] = self._sum(source), self.interval(source)
        self._exact_somewhere.add(id(result))
        for trip in trips:
            low, high = self._on(trip, source)
            if low == high:
                trip.known[id(result)] = low

    def _loop(self, loop: nki.ForOp, trips: list[Trip]) -> list[Trip]:
        lower, upper = operands_of(loop)
        if loop.step < 1 or not nki.width_of(lower) == nki.width_of(upper) == 32:
            return []
        first, end = self.interval(lower), self.interval(upper).high
        if first.low < end:
            slack = (end - 1 - first.low) % loop.step if first.low == first.high else 0
            self._intervals[id(loop.variable)] = Interval(first.low, end - 1 - slack)
        self._exact_somewhere.add(id(loop.variable))
        inner = []
        for trip in trips:
            start, stop = self._on(trip, lower), self._on(trip, upper)
            certain = range(start.low, stop.low, loop.step) if start.low == start.high else range(0)
            for value in _spread(certain, max(2, _MOST_TRIPS // len(trips))):
                inner.append(Trip(trip, (*trip.variables, value), {id(loop.variable): value}))
        return [inner[position] for position in _spread(range(len(inner)), _MOST_TRIPS)]

    def _arithmetic(self, op: Any, trips: list[Trip]) -> None:
        (left, right), result = operands_of(op), op.results[0]
        width, total = Interval.of_width(nki.width_of(result)), self._linear(op)
        true = _apply(op.OPERATOR, self.interval(left), self.interval(right))
        if total is not None:
            true = _meet(true, self._bounds(total))
        varies = not self._exact_somewhere.isdisjoint((id(left), id(right)))
        if varies:
            self._exact_somewhere.add(id(result))
        if true is not None and width.holds(true):
            self._intervals[id(result)] = true
            if total is not None and len(total.terms) <= _MOST_TERMS:
                self._sums[id(result)] = total
            self._postponed += [(op, true, trips)] * varies
        elif type(op) in DIVISION_OPS or not (self._is_opaque(left) or self._is_opaque(right)):
            self._run(op, true, trips if varies else trips[:1])
        else:
            self._exact_somewhere.discard(id(result))

    def _is_opaque(self, value: SSAValue) -> bool:
        return id(value) not in self._exact_somewhere and self.interval(value) == Interval.of_width(nki.width_of(value))

    def _run(self, op: Any, true: Interval | None, trips: list[Trip]) -> None:
        """Work an op out on each trip. Once it is found at fault, nothing is known of its result."""
        (left, right), result = operands_of(op), op.results[0]
        width, exact = Interval.of_width(nki.width_of(result)), {}
        for trip in trips:
            divisor = self._on(trip, right)
            value = _meet(_apply(op.OPERATOR, self._on(trip, left), divisor), true)
            if type(op) in DIVISION_OPS and divisor == (0, 0):
                self.zero_divisions.append((op, trip))
                return
            if value is not None and width.misses(value):
                self.wraps.append((op, Witness(trip, value)))
                return
            if value is not None and value.low == value.high:
                exact[trip] = value.low
        for trip, number in exact.items():
            trip.known[id(result)] = number

    def _linear(self, op: Any) -> _Sum | None:
        """The result before it wraps. Only sums that cannot wrap are kept, so those of the operands are exact."""
        left, right = map(self._sum, operands_of(op))
        if type(op) in (nki.AddOp, nki.SubOp):
            return left.plus(right, 1 if type(op) is nki.AddOp else -1)
        if type(op) is nki.MulOp and not (left.terms and right.terms):
            return left.times(right.constant) if left.terms else right.times(left.constant)
        return None

    def _bounds(self, total: _Sum) -> Interval:
        ends = [sorted(factor * end for end in self._intervals[key]) for key, factor in total.terms.items()]
        return Interval(total.constant + sum(low for low, _ in ends), total.constant + sum(high for _, high in ends))


def _spread(values: range, most: int) -> list[int]:
    """At most so many values, evenly spaced, with the first and the last among them."""
    if len(values) <= most:
        return list(values)
    return [values[number * (len(values) - 1) // (most - 1)] for number in range(most)]


def _meet(first: Interval | None, second: Interval | None) -> Interval | None:
    if first is None or second is None:
        return first or second
    return Interval(max(first.low, second.low), min(first.high, second.high))


def _apply(operator: str, left: Interval, right: Interval) -> Interval | None:
    """The results of an operator before they wrap. None if the divisor may be zero."""
    if operator in ("divide", "mod") and right.low <= 0 <= right.high:
        return None
    if operator == "mod" and not (right.low == right.high and left.low // right.low == left.high // right.low):
        return Interval(0, right.high - 1) if right.low > 0 else Interval(right.low + 1, 0)
    corners = [ALU_OPERATORS[operator](a, b) for a in left for b in right]
    return Interval(min(corners), max(corners))
