"""Integer range analysis of scalars.

`Ranges` gives two kinds of fact. An interval over-approximates the values of a scalar, so it can prove an op safe. A
witness is the scalar's value on a loop iteration (a trip) that is certain to run, so it can prove an op faulty.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of
from nki_compiler.passes.analysis.affine import Affine, affine_result
from nki_compiler.passes.analysis.scalars import DIVISION_OPS
from nki_compiler.target.alu import ALU_OPERATORS

_MAX_TERMS = 8
_MAX_TRIPS = 16
"""Limits on the work for each op. Beyond them the results are still sound, but less precise."""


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
    """One execution of a block that is certain to happen, whatever the input data."""

    outer: Trip | None = None
    variables: tuple[int, ...] = ()
    """The values of the enclosing loops' induction variables, outermost first."""
    known: dict[int, int] = field(default_factory=dict)
    """The values of the scalars that are known exactly, keyed by the id of the SSA value."""


class Witness(NamedTuple):
    """An interval in which a scalar is certain to lie on one trip."""

    trip: Trip
    value: Interval


class Ranges:
    """The range analysis of one `nki.core`. It accepts illegal IR, and treats an illegal op's result as unknown."""

    def __init__(self, core: nki.CoreOp) -> None:
        self.wraps: list[tuple[nki.BinaryOp, Witness]] = []
        """The ops that are certain to wrap, each with its result before wrapping."""
        self.zero_divisions: list[tuple[nki.BinaryOp, Trip]] = []
        """The ops that are certain to divide by zero, each with a trip on which it does."""
        self._intervals: dict[int, Interval] = {}
        self._expressions: dict[int, Affine] = {}
        """Each scalar as an affine expression, which lets `i - i` cancel."""
        self._trips: dict[int, list[Trip]] = {}
        self._trip_dependent: set[int] = set()
        """The ids of the scalars whose value on a trip may be more precise than their interval."""
        self._deferred: list[tuple[nki.BinaryOp, Interval | None, list[Trip]]] = []
        """Arithmetic that can neither wrap nor fault. It is evaluated per trip only when a later query needs it."""
        self._visit(core.block, [Trip()], {})

    def interval(self, value: SSAValue) -> Interval:
        """An interval that contains every value of a scalar."""
        return self._intervals.get(id(value)) or Interval.of_width(nki.width_of(value))

    def witnesses(self, value: SSAValue, user: Operation) -> Iterator[Witness]:
        """A scalar's value on a sample of the trips on which `user` is certain to run. Empty if it may never run."""
        for trip in self._trips.get(id(user.parent), ()):
            yield Witness(trip, self._interval_on(trip, value))

    def _interval_on(self, trip: Trip | None, value: SSAValue) -> Interval:
        if id(value) not in self._trip_dependent:
            return self.interval(value)
        if self._deferred:
            deferred, self._deferred = self._deferred, []
            for work in deferred:
                self._evaluate(*work)
        while trip is not None:
            if (exact := trip.known.get(id(value))) is not None:
                return Interval(exact, exact)
            trip = trip.outer
        return self.interval(value)

    def _expression(self, value: SSAValue) -> Affine:
        if id(value) not in self._expressions:
            low, high = self.interval(value)
            self._expressions[id(value)] = Affine(low) if low == high else Affine.unknown(value)
        return self._expressions[id(value)]

    def _visit(self, block: Block, trips: list[Trip], registers: dict[int, SSAValue]) -> None:
        self._trips[id(block)] = trips
        for op in ops_of(block):
            if nki.is_instruction(op):
                continue
            operands = operands_of(op)
            if type(op) is nki.ConstantOp:
                exact = Interval(op.value, op.value)
                if self.interval(op.results[0]).holds(exact):
                    self._intervals[id(op.results[0])] = exact
            elif isinstance(op, nki.BinaryOp):
                if nki.width_of(operands[0]) == nki.width_of(operands[1]) == nki.width_of(op.results[0]) >= 32:
                    self._visit_arithmetic(op, trips)
            elif type(op) is nki.RegisterMoveOp:
                registers[id(operands[0])] = operands[1]
            elif type(op) is nki.RegisterReadOp and nki.width_of(registers.get(id(operands[0]), operands[0])) == 32:
                self._copy(op.results[0], registers[id(operands[0])], trips)
            elif type(op) is nki.ForOp or type(op) is nki.WhileOp:
                for inner in all_ops_of(op.block):
                    if type(inner) is nki.RegisterMoveOp:
                        registers.pop(id(operands_of(inner)[0]), None)
                self._visit(op.block, self._visit_loop(op, trips) if type(op) is nki.ForOp else [], dict(registers))

    def _copy(self, result: SSAValue, source: SSAValue, trips: list[Trip]) -> None:
        self._expressions[id(result)], self._intervals[id(result)] = self._expression(source), self.interval(source)
        self._trip_dependent.add(id(result))
        for trip in trips:
            low, high = self._interval_on(trip, source)
            if low == high:
                trip.known[id(result)] = low

    def _visit_loop(self, loop: nki.ForOp, trips: list[Trip]) -> list[Trip]:
        """Bound a loop's induction variable, and return a sample of the trips of its body."""
        lower, upper = operands_of(loop)
        if loop.step < 1 or not nki.width_of(lower) == nki.width_of(upper) == 32:
            return []
        first, end = self.interval(lower), self.interval(upper).high
        if first.low < end:
            slack = (end - 1 - first.low) % loop.step if first.low == first.high else 0
            self._intervals[id(loop.variable)] = Interval(first.low, end - 1 - slack)
        self._trip_dependent.add(id(loop.variable))
        inner = []
        for trip in trips:
            start, stop = self._interval_on(trip, lower), self._interval_on(trip, upper)
            certain = range(start.low, stop.low, loop.step) if start.low == start.high else range(0)
            for value in _sample(certain, max(2, _MAX_TRIPS // len(trips))):
                inner.append(Trip(trip, (*trip.variables, value), {id(loop.variable): value}))
        return [inner[position] for position in _sample(range(len(inner)), _MAX_TRIPS)]

    def _visit_arithmetic(self, op: nki.BinaryOp, trips: list[Trip]) -> None:
        (left, right), result = operands_of(op), op.results[0]
        width = Interval.of_width(nki.width_of(result))
        # The result before wrapping. Stored expressions never wrap, so it is exact.
        expression = affine_result(op, self._expression(left), self._expression(right))
        unwrapped = _apply(op.OPERATOR, self.interval(left), self.interval(right))
        if expression is not None:
            unwrapped = _intersection(unwrapped, self._bounds(expression))
        varies = not self._trip_dependent.isdisjoint((id(left), id(right)))
        if varies:
            self._trip_dependent.add(id(result))
        if unwrapped is not None and width.holds(unwrapped):
            self._intervals[id(result)] = unwrapped
            if expression is not None and len(expression.terms) <= _MAX_TERMS:
                self._expressions[id(result)] = expression
            self._deferred += [(op, unwrapped, trips)] * varies
        elif type(op) in DIVISION_OPS or not (self._is_unknown(left) or self._is_unknown(right)):
            self._evaluate(op, unwrapped, trips if varies else trips[:1])
        else:
            self._trip_dependent.discard(id(result))

    def _is_unknown(self, value: SSAValue) -> bool:
        return id(value) not in self._trip_dependent and self.interval(value) == Interval.of_width(nki.width_of(value))

    def _evaluate(self, op: nki.BinaryOp, unwrapped: Interval | None, trips: list[Trip]) -> None:
        """Evaluate an op on each trip. If it wraps or faults on one, its result is unknown on all of them."""
        (left, right), result = operands_of(op), op.results[0]
        width, exact = Interval.of_width(nki.width_of(result)), {}
        for trip in trips:
            divisor = self._interval_on(trip, right)
            value = _intersection(_apply(op.OPERATOR, self._interval_on(trip, left), divisor), unwrapped)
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

    def _bounds(self, expression: Affine) -> Interval:
        ends = [sorted(factor * end for end in self.interval(unknown)) for unknown, factor in expression.terms]
        return Interval(
            expression.constant + sum(low for low, _ in ends), expression.constant + sum(high for _, high in ends)
        )


def _sample(values: range, most: int) -> list[int]:
    """At most `most` evenly spaced values, including the first and the last."""
    if len(values) <= most:
        return list(values)
    return [values[number * (len(values) - 1) // (most - 1)] for number in range(most)]


def _intersection(first: Interval | None, second: Interval | None) -> Interval | None:
    if first is None or second is None:
        return first or second
    return Interval(max(first.low, second.low), min(first.high, second.high))


def _apply(operator: str, left: Interval, right: Interval) -> Interval | None:
    """The interval of an operator's results before wrapping, or None if the divisor may be zero."""
    if operator in ("divide", "mod") and right.low <= 0 <= right.high:
        return None
    if operator == "mod" and not (right.low == right.high and left.low // right.low == left.high // right.low):
        return Interval(0, right.high - 1) if right.low > 0 else Interval(right.low + 1, 0)
    corners = [ALU_OPERATORS[operator](a, b) for a in left for b in right]
    return Interval(min(corners), max(corners))
