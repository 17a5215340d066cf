"""`Program.capture` gives the values that a line wrote."""

import pickle

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting, line_of, one, stored, tile

from nki_compiler.api.errors import UsageError

X = counting(4, 8)


def captured(kernel, *args, **options):
    return compiled(kernel, *args, **options).capture(*args, line=line_of(kernel))


def test_nested_loops_on_two_cores():
    def kernel(x):
        data = nl.load(x)

        def inner(j):
            nisa.tensor_scalar(data, data, nl.add, 1.0 + nl.program_id(0))  # here

        nl.fori_loop(5, 7, lambda i: nl.fori_loop(0, 2, inner))
        return stored(data)

    records = captured(kernel, X, lnc=2)
    trips = [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert [(each.core, each.trips) for each in records] == [(core, each) for core in (0, 1) for each in trips]
    assert {(each.line, each.name) for each in records} == {(line_of(kernel), "data")}
    np.testing.assert_equal([each.value for each in records], [X + step * n for step in (1, 2) for n in (1, 2, 3, 4)])


@pytest.mark.parametrize("optimize", [0, 1, 2])
def test_each_trip_of_a_python_loop_has_a_record(optimize):
    def kernel(x):
        data = nl.load(x)
        for step in (1.0, 2.0, 2.0):
            data = nl.add(data, step)  # here
        return stored(nl.multiply(data, 2.0))

    program = pickle.loads(pickle.dumps(compiled(kernel, X, optimize=optimize)))
    np.testing.assert_equal([each.value for each in program.capture(X, line=line_of(kernel))], [X + 1, X + 3, X + 5])


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "function, expected",
    [
        (nl.softmax, softmax),
        (nl.sin, np.sin),
        (lambda data: nl.mean(data, axis=1, keepdims=True), lambda x: x.mean(axis=1, keepdims=True)),
        (lambda data: nl.matmul(data, data, transpose_x=True), lambda x: x.T @ x),
    ],
)
def test_a_composite_has_one_record_for_each_call(function, expected):
    def kernel(x):
        data = nl.load(x)
        for _ in range(2):
            result = function(data)  # here
        return stored(nl.copy(result, dtype=nl.float32))

    np.testing.assert_allclose([each.value for each in captured(kernel, X)], [expected(X)] * 2, atol=1e-5)


def test_a_helper_in_another_file():
    def kernel(x):
        return stored(nl.add(nl.load(x), 1.0))  # here

    np.testing.assert_equal([each.value for each in captured(kernel, X)], [X, X + 1, X + 1])
    (record,) = compiled(kernel, X).capture(X, line=line_of(stored, "dma_copy"), file="support.py")
    np.testing.assert_equal(record.value, X + 1)


def test_arguments_do_not_change_and_nothing_is_printed(capsys):
    def kernel(x):
        data = nl.add(nl.load(x), 1.0)
        nl.device_print("data", data)
        nl.store(x, data)  # here

    x = X.copy()
    (record,) = captured(kernel, x)
    np.testing.assert_equal([x, record.value], [X, X + 1])
    assert not capsys.readouterr().out


def test_scalars_and_collectives():
    def scalars(count):
        nisa.scalar_load(count) * 7  # here
        return count

    def reduced(x):
        data, total = nl.load(x), tile(4, 8)
        ncc.all_reduce([data], [total], ncc.ReplicaGroup([[0, 1]]), nl.add)  # here
        return stored(total)

    assert [each.value for each in captured(scalars, one(3))] == [3, 21]
    np.testing.assert_equal([(each.rank, each.value) for each in captured(reduced, X)], [(0, 2 * X), (1, 2 * X)])


def test_a_line_that_writes_nothing():
    def kernel(x):
        data = nl.load(x)
        copy = nl.ndarray((4, 8), nl.float32)  # here
        nisa.tensor_copy(copy, data)
        return stored(copy)

    line = line_of(kernel)
    with pytest.raises(
        UsageError, match=f"line {line} of test_capture.py writes nothing.*{line - 1}, {line + 1}, {line + 2}$"
    ):
        captured(kernel, X)
