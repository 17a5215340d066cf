"""AWS's page "NKI Scalar Values", from Python to results. Its refusals are in tests/passes/verify/test_scalars.py."""

import operator

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import compiled, counting, one, run, stored, tile

import nki_compiler

CUBE = counting(64, 3, 5)
LEDGER = counting(7, 6)


def read(cell):
    return nisa.scalar_load(nl.load(cell))


def given_back(value):
    cell = tile(1, 1, dtype=value.dtype)
    nisa.scalar_store(cell, value)
    return stored(cell)


def low_bits(value, dtype):
    half = 1 << np.iinfo(dtype).bits - 1
    return (value + half) % (2 * half) - half


def polynomial(a, b):
    return -(a * b) + 7 * a - (11 - b) * 3


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_arithmetic_is_done_at_run_time_and_keeps_the_low_bits(dtype):
    program = compiled(lambda a, b: given_back(polynomial(read(a), read(b))), one(0, dtype), one(0, dtype))
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for a, b in [(6, -13), (most, 1), (least, -1), (most // 3, most // 5), (least, least)]:
        result = program.run(one(a, dtype), one(b, dtype))
        assert (result.dtype, result.item()) == (dtype, low_bits(polynomial(a, b), dtype))


def test_wrapping_is_silent(recwarn):
    assert nki.simulate(lambda a: given_back(read(a) + 5))(one(2**31 - 2)).item() == -(2**31) + 3
    assert not recwarn


def test_a_wide_literal_is_added_whole():
    assert run(lambda a: given_back(read(a) + 3 * 2**50), one(-9, np.int64)).item() == 3 * 2**50 - 9


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_scalar_is_loaded_from_and_stored_to_any_cell_of_hbm(dtype):
    def kernel(cells):
        nisa.scalar_store(cells[0:1, 2:3], nisa.scalar_load(cells[1:2, 1:2]) * 10)
        return given_back(nisa.scalar_load(cells[0:1, 2:3]) + 1)

    assert run(kernel, counting(2, 3, dtype=dtype)).item() == 41


def test_a_scalar_keeps_the_value_that_it_was_loaded_with():
    def kernel(a):
        cell = nl.load(a)
        before = nisa.scalar_load(cell)
        nisa.scalar_store(cell, before * 2)
        return given_back(before * 100 + nisa.scalar_load(cell))

    assert run(kernel, one(4)).item() == 408


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne])
def test_a_comparison_is_refused_on_the_line_that_uses_it(compare):
    def kernel(a, use):
        value = read(a)
        verdict = compare(value, 2)
        return given_back(value * verdict if use else value)

    assert run(kernel, one(3), False).item() == 3
    (error,) = nki_compiler.check(kernel, one(3), True)
    assert (error.code, error.line) == ("scalar-comparison-used", kernel.__code__.co_firstlineno + 3)


@pytest.mark.parametrize("dim, index", [(0, 32), (1, 2), (2, 4)])
@pytest.mark.parametrize(
    "memory, dtype", [("hbm", np.int32), ("hbm", np.int64), ("sbuf", np.int32), ("psum", np.int32)]
)
def test_an_offset_counts_along_the_indirect_dim(memory, dtype, dim, index):
    def kernel(cube, at):
        if memory != "hbm":
            cube, loaded = tile(*cube.shape, buffer=getattr(nl, memory)), nl.load(cube)
            nisa.tensor_copy(cube, loaded)
        corner = cube.ap([[15, 8], [1, 1]], scalar_offset=read(at), indirect_dim=dim)
        return stored(nl.load(corner) if memory == "hbm" else nl.copy(corner))

    expected = np.roll(CUBE, -index, dim)[:8, 0, :1]
    assert_array_equal(run(kernel, CUBE, one(index, dtype)), expected)


def test_products_at_one_offset_into_psum_add_up():
    def kernel(ledger, half):
        factor, at, total = nl.load(ledger), read(half), nl.zeros((6, 12), nl.float32, nl.psum)
        for _ in range(3):
            nisa.nc_matmul(total[:, nl.ds(at * 6, 6)], factor, factor)
        return stored(nl.copy(total))

    assert_array_equal(run(kernel, LEDGER, one(1)), np.kron([0, 3], LEDGER.T @ LEDGER))


def test_an_offset_outside_its_tensor_is_no_error(recwarn):
    def kernel(ledger, other, at):
        return stored(nl.load(ledger[nl.ds(read(at), 1)]))

    for index in (7, -2, 2**31 - 1):
        assert nki.simulate(kernel)(LEDGER, LEDGER, one(index)).shape == (1, 6)
    assert not recwarn


@pytest.mark.parametrize("lower, upper, step", [(0, 5, 1), (2, 7, 3), (3, 3, 1), (6, 1, 2)])
def test_bounds_are_expressions_and_the_variable_is_an_offset(lower, upper, step):
    def kernel(ledger, first, last):
        product = nl.ones((1, 6), nl.float32)

        def trip(i):
            assert isinstance(i, nisa.NkiScalar) and i.dtype == nl.int32
            nisa.tensor_tensor(product, product, nl.load(ledger[nl.ds(6 - i, 1)]), nl.multiply)

        nl.fori_loop(-read(first), read(last) + 1, trip, step)
        return stored(product)

    result = run(kernel, LEDGER, one(-lower), one(upper - 1))
    assert_array_equal(result[0], LEDGER[::-1][lower:upper:step].prod(0))


def test_loops_nest_and_a_scalar_store_takes_an_offset():
    def kernel(count):
        table = nl.zeros((1, 16), nl.int32)

        def outer(i):
            nl.fori_loop(i, 4, lambda j: nisa.scalar_store(table[:, nl.ds(4 * i + j, 1)], 10 * i + j))

        nl.fori_loop(0, read(count), outer)
        return stored(table)

    expected = [10 * i + j if i < 3 and j >= i else 0 for i in range(4) for j in range(4)]
    assert run(kernel, one(3))[0].tolist() == expected


@pytest.mark.parametrize("carried, rows", [(False, [1, 1, 1]), (True, [1, 3, 5])])
def test_a_wide_offset_moves_only_if_the_loop_carries_it(carried, rows):
    def kernel(ledger, start):
        cursor, picked = nl.load(start), tile(3, 6, buffer=nl.shared_hbm)

        def trip(i):
            at = nisa.scalar_load(cursor)
            nisa.dma_copy(picked[nl.ds(i, 1)], ledger[nl.ds(at, 1)])
            if carried:
                nisa.scalar_store(cursor, at + 2)

        nl.fori_loop(0, 3, trip)
        return picked

    assert_array_equal(run(kernel, LEDGER, one(1, np.int64)), LEDGER[rows])


@pytest.mark.parametrize("start", [0, 3])
def test_a_while_loop_takes_a_register_where_it_refuses_a_scalar(start):
    def kernel(count, condition):
        left, power = nl.load(count), nl.ones((1, 1), nl.float32)

        def trip(_):
            nisa.tensor_scalar(power, power, nl.multiply, 3.0)
            nisa.scalar_store(left, nisa.scalar_load(left) - 1)
            return register_of(left)

        nl.while_loop(condition(left), trip)
        return stored(power)

    def register_of(cell):
        register = nisa.register_alloc()
        nisa.register_load(register, cell)
        return register

    assert run(kernel, one(start), register_of).item() == 3**start
    with pytest.raises(nisa.NkiValidationError, match="while_loop"):
        nki.simulate(kernel)(one(start), nisa.scalar_load)
