"""The range analysis, compared with direct evaluation of random arithmetic."""

import operator
import random

import nki.language as nl
import pytest
from verdicts import hbm, scalar, traced

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.analysis.ranges import Ranges

OPERATORS = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31


def evaluate(steps, values, finish=lambda value: value):
    for op, left, right, literal in steps:
        values.append(finish(op(values[left], values[right] if literal is None else literal)))
    return values[3:]


@pytest.mark.parametrize("seed", range(60))
def test_intervals_hold_every_value_and_witnesses_are_true(seed):
    draw = random.Random(seed)
    steps = []
    for count in range(3, 11):
        op = draw.choice(OPERATORS)
        literals = [-7, 1, 3, 2**30] + [None] * 4 * (op in OPERATORS[:3])
        steps.append((op, draw.randrange(count), draw.randrange(count), draw.choice(literals)))

    def kernel():
        data = scalar()

        def body(i, j):
            evaluate(steps, [data, i, j])

        nl.fori_loop(-3, 20, lambda i: nl.fori_loop(0, i, lambda j: body(i, j), 2))
        return hbm(1, 1)

    (core,) = nki.cores_of(traced(kernel))
    ranges, ops = Ranges(core), [op for op in all_ops_of(core.block) if isinstance(op, nki.BinaryOp)]
    trips = [(i, j) for i in range(-3, 20) for j in range(0, i, 2)]
    for data in (0, -5, 2**31 - 1, -(2**31)):
        runs = {trip: evaluate(steps, [data, *trip], wrapped) for trip in trips}
        for position, op in enumerate(ops):
            low, high = ranges.interval(op.result)
            assert all(low <= run[position] <= high for run in runs.values())
            witnesses = list(ranges.witnesses(op.result, op))
            assert witnesses
            assert all(value.low <= runs[trip.variables][position] <= value.high for trip, value in witnesses)
