"""The parser front end has `nl.dynamic_range` and `while register:`, and the tracer has scalars."""

import linecache

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import codes, compiled, counting, one, run, stored

import nki_compiler

ROWS = counting(6, 4)


def add_row(total, x, index):
    nisa.tensor_tensor(total, total, nl.load(x[nl.ds(index, 1)]), nl.add)


def sum_rows(x, count, start=0, step=1):
    total = nl.zeros((1, 4), x.dtype)
    for i in nl.dynamic_range(start, nisa.register_alloc(count), step):
        add_row(total, x, i)
    return stored(total)


def count_down(counter, register):
    nisa.tensor_scalar(counter, counter, nl.subtract, 1)
    nisa.register_load(register, counter)


def sum_backwards(x, count):
    total, counter = nl.zeros((1, 4), x.dtype), nl.load(count)
    left = nisa.register_alloc(counter)
    while left:
        for _ in range(3):
            add_row(total, x, left)
            break
        count_down(counter, left)
    return stored(total)


@pytest.mark.parametrize("start, stop, step", [(0, 5, 1), (1, 6, 2), (3, 0, 1)])
def test_dynamic_range_counts_as_range_does(start, stop, step):
    result = run(sum_rows, ROWS, one(stop), start, step, frontend="parser")
    np.testing.assert_array_equal(result[0], ROWS[start:stop:step].sum(axis=0))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_while_tests_the_register_before_each_trip(count):
    result = run(sum_backwards, ROWS, one(count), frontend="parser")
    np.testing.assert_array_equal(result[0], ROWS[1 : count + 1].sum(axis=0))


def test_the_loops_nest_and_follow_each_other():
    def kernel(x, count):
        total = nl.zeros((1, 4), x.dtype)
        for _ in range(2):
            for i in nl.dynamic_range(3):
                counter = nl.load(count)
                left = nisa.register_alloc(counter)
                while left:
                    nl.fori_loop(0, 2, lambda _: add_row(total, x, i))  # noqa: B023
                    nisa.tensor_scalar(counter, counter, nl.subtract, 1)
                    left = nisa.register_alloc(counter)
                    continue
        return stored(total)

    np.testing.assert_array_equal(run(kernel, ROWS, one(4), frontend="parser")[0], 2 * 4 * 2 * ROWS[:3].sum(axis=0))


@pytest.mark.parametrize("kernel, way_out", [(sum_rows, "nl.fori_loop"), (sum_backwards, "nl.while_loop")])
def test_the_tracer_refuses_both_loops_and_names_both_ways_out(kernel, way_out):
    (error,) = nki_compiler.check(nki.jit(kernel), ROWS, one(2))
    assert error.severity == "error" and way_out in error.help and "--frontend parser" in error.help


def test_the_environment_selects_the_parser_unless_an_argument_overrides_it(monkeypatch):
    monkeypatch.setenv("NKI_COMPILER_FRONTEND", "custom")
    np.testing.assert_array_equal(nki.simulate(nki.jit(sum_rows))(ROWS, one(2))[0], ROWS[:2].sum(axis=0))
    assert codes(sum_rows, ROWS, one(2), frontend="tracer") == ["not-supported"]
    with pytest.raises(ValueError, match="'tracer' or 'parser', not 'custom'"):
        compiled(sum_rows, ROWS, one(2), frontend="custom")


def test_the_parser_has_no_scalars():
    def copy(count):
        nisa.scalar_store(count, nisa.scalar_load(count))

    def arithmetic(x):
        def body(i):
            nl.store(x[nl.ds(i + 1, 1)], nl.zeros((1, 4), x.dtype))

        nl.fori_loop(0, 2, body)

    assert codes(copy, one(1), frontend="parser") == ["scalar-needs-tracer"] * 2
    assert codes(arithmetic, ROWS) == []
    with pytest.raises(TypeError, match="VirtualRegister"):
        compiled(arithmetic, ROWS, frontend="parser")


def test_the_loop_variable_is_read_only_and_the_step_is_positive():
    def kernel(count):
        for i in nl.dynamic_range(2):
            nisa.register_load(i, count)

    with pytest.raises(AssertionError, match="read-only"):
        compiled(kernel, one(1), frontend="parser")
    for step in (0, -1, 0.5):
        with pytest.raises(AssertionError, match="step"):
            compiled(sum_rows, ROWS, one(2), 0, step, frontend="parser")


def breaks_inner_loop(count):
    for _ in nl.dynamic_range(2):
        for _ in nl.dynamic_range(2):  # here
            break


def returns_early(count):
    register = nisa.register_alloc(count)
    while register:  # here
        return


def breaks_while(count):
    register = nisa.register_alloc(count)
    for _ in range(2):
        while register:  # here
            break


def branches(count):
    register = nisa.register_alloc(count)
    for _ in range(2):
        if register:  # here
            nl.zeros((1, 1), nl.float32)


def negates(count):
    register = nisa.register_alloc(count)
    while not register:  # here
        nisa.register_load(register, count)


def keeps_order(count):
    with nl.no_reorder():
        for _ in nl.dynamic_range(2):  # here
            pass


@pytest.mark.parametrize(
    "kernel, code",
    [
        (breaks_inner_loop, "loop-left-early"),
        (returns_early, "loop-left-early"),
        (breaks_while, "runtime-value-in-python"),
        (branches, "runtime-value-in-python"),
        (negates, "runtime-value-in-python"),
        (keeps_order, "loop-in-no-reorder"),
    ],
)
def test_other_control_flow_is_a_located_error(kernel, code):
    found = nki_compiler.check(nki.jit(kernel), one(1), frontend="parser")
    (error,) = (each for each in found if each.code not in ("no-output", "nested-dynamic-range"))
    assert error.code == code and linecache.getline(error.file, error.line).endswith("# here\n")
