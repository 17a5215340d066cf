"""End-to-end tests of the lowering of scalars, registers, device loops and activation table loads."""

import re

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, stored

import nki_compiler

INT_MAX = 2**31 - 1
both_levels = pytest.mark.parametrize("optimize", [True, False])


def row(*values, dtype=np.int32):
    return np.array([values], dtype)


def scalars_of(tensor):
    tile = nl.load(tensor)
    return [nisa.scalar_load(tile[:, n : n + 1]) for n in range(tile.shape[1])]


def streams(program):
    return dict(re.findall(r"\.stream (\w+).*\n((?:.+\n)*)", program.listing()))


@both_levels
@pytest.mark.parametrize("step", [1, 7, 2**30, INT_MAX])
def test_the_loop_variable_never_wraps(step, optimize):
    def kernel(bounds):
        lower, upper = scalars_of(bounds)
        seen = nl.zeros((1, 2), dtype=nl.int32, buffer=nl.sbuf)

        def body(i):
            nisa.scalar_store(seen[:, :1], nisa.scalar_load(seen[:, :1]) + 1)
            nisa.scalar_store(seen[:, 1:], i)

        nl.fori_loop(lower, upper, body, step)
        return stored(seen)

    program = compiled(kernel, row(0, 0), optimize=optimize)
    for lower, upper in [(INT_MAX - 10, INT_MAX), (5, 5), (3, -3), (-(2**31), -(2**31) + 9)]:
        trips = range(lower, upper, step)
        assert program.run(row(lower, upper), seed=1).tolist() == [[len(trips), trips[-1] if trips else 0]]


@both_levels
@pytest.mark.parametrize("dtype, count", [(np.int32, 150), (np.int64, 70)])
def test_more_live_scalars_than_registers(dtype, count, optimize):
    def kernel(values, trips):
        live, (upper,), result = scalars_of(values), scalars_of(trips), nl.load(values)

        def body(i):
            total = nisa.scalar_load(result[:, :1])
            for value in live:
                total = total * 3 + value
            nisa.scalar_store(result[:, :1], total)

        nl.fori_loop(0, upper, body)
        for n, value in enumerate(live[1:], 1):
            nisa.scalar_store(result[:, n : n + 1], value - live[n - 1])
        return stored(result)

    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (1, count), dtype)
    program = compiled(kernel, values, row(0), optimize=optimize)
    assert "sync_registers" in program.listing() and "vector_registers" not in program.listing()
    for trips in (0, 2):
        expected = np.diff(values, prepend=dtype(0))
        for value in [*values.T] * trips:
            expected[:, 0] = expected[:, 0] * 3 + value
        np.testing.assert_array_equal(program.run(values, row(trips), seed=trips), expected)


def test_loop_bounds_and_variables_can_spill():
    def kernel(bounds):
        uppers, total = scalars_of(bounds), nl.zeros((1, 1), dtype=nl.int32, buffer=nl.sbuf)

        def nest(depth, variables):
            if depth < 30:
                nl.fori_loop(0, uppers[depth], lambda i: nest(depth + 1, [*variables, i]))
            else:
                nisa.scalar_store(total, sum(uppers + variables, nisa.scalar_load(total)))

        nest(0, [])
        return stored(total)

    bounds = row(2, *[1] * 28, 3, *range(20))
    program = compiled(kernel, bounds, optimize=False)
    assert "sync_registers" in program.listing()
    assert program.run(bounds, seed=0).item() == sum(bounds.sum() + i + j for i in range(2) for j in range(3))


@both_levels
def test_a_register_is_read_where_it_is_used(optimize):
    def kernel(start):
        seen = nl.zeros((1, 4), dtype=nl.int32, buffer=nl.sbuf)
        bound, carried = nisa.register_alloc(), nisa.register_alloc(9)
        nisa.register_load(bound, nl.load(start))

        def body(i):
            nisa.register_store(seen.ap([[4, 1], [1, 1]], scalar_offset=i, indirect_dim=1), carried)
            nisa.register_move(carried, i)
            nisa.register_move(bound, 0)

        nl.fori_loop(0, bound, body)
        nisa.register_store(seen[:, 3:], carried)
        return stored(seen)

    program = compiled(kernel, row(0), optimize=optimize)
    assert program.run(row(3), seed=0).tolist() == [[9, 0, 1, 2]]
    assert program.run(row(0), seed=0).tolist() == [[0, 0, 0, 9]]


@both_levels
def test_a_division_faults_only_where_it_runs(optimize):
    def kernel(values):
        trips, divisor = scalars_of(values)

        def divide(i):
            trips // divisor

        nl.fori_loop(0, trips, divide)
        return stored(nl.load(values))

    program = compiled(kernel, row(0, 0), optimize=optimize)
    assert program.run(row(0, 0)).tolist() == [[0, 0]]
    with pytest.raises(nki_compiler.DeviceError, match="divided by zero"):
        program.run(row(1, 0))


def test_only_the_engine_that_needs_a_scalar_computes_it():
    def kernel(table, index):
        (i,), tile = scalars_of(index), nl.ndarray((2, 8), dtype=nl.float32, buffer=nl.sbuf)
        for n in range(2):
            nisa.dma_copy(dst=tile[n : n + 1], src=table[i * 2 + 0])
        return stored(tile)

    table = np.arange(32, dtype=np.float32).reshape(4, 8)
    program = compiled(kernel, table, row(1))
    np.testing.assert_array_equal(program.run(table, row(1)), table[[2, 2]])
    multiplies = {engine: text.count("multiply") for engine, text in streams(program).items()}
    assert multiplies == {"Tensor": 0, "Vector": 0, "Scalar": 0, "GpSimd": 2, "Sync": 0}


@pytest.mark.parametrize(
    "before, inside, after, loads",
    [
        ("relu exp log", "", "tanh sigmoid", (2, 0, 0)),
        ("tanh", "silu", "silu", (1, 0, 0)),
        ("", "exp sqrt exp", "log", (1, 2, 0)),
        ("silu", "sqrt exp", "exp", (1, 2, 1)),
    ],
)
def test_tables_are_loaded_as_rarely_as_possible(before, inside, after, loads):
    def kernel(data, trips):
        tile = nl.load(data)

        def apply(names):
            for name in names.split():
                nisa.activation(dst=tile, op=getattr(nl, name), data=tile)

        apply(before)
        if inside:
            nl.fori_loop(0, scalars_of(trips)[0], lambda i: apply(inside))
        apply(after)
        return stored(tile)

    parts = re.split(
        r"^(?:loop|end)0:", streams(compiled(kernel, np.ones((1, 1), np.float32), row(1)))["Scalar"], flags=re.M
    )
    assert (*(part.count("ACT_TABLE_LOAD") for part in parts), 0, 0)[:3] == loads


def test_a_register_may_start_from_a_tile():
    def kernel(x, row):
        return stored(nl.load(x[nl.ds(nisa.register_alloc(nl.load(row)), 1)]))

    x, row = np.arange(12, dtype=np.float32).reshape(4, 3), np.int32([[2]])
    np.testing.assert_array_equal(compiled(kernel, x, row).run(x, row), x[2:3])
