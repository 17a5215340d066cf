"""The "exact" backend against the Tensor engine's rule, computed here with fractions."""

from fractions import Fraction

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2
from support import compiled, numbers, stored_psum, tile

from nki_compiler import UsageError


def rounded(value, bits):
    if not value:
        return value
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (exponent + 1 - bits)
    return round(value / unit) * unit


def tree(values, bits):
    while len(values) > 1:
        values = [rounded(sum(values[at : at + 2]), bits) for at in range(0, len(values), 2)]
    return values[0]


def dot(left, right):
    """`left` and `right` are (partitions, lanes)."""
    chains = {}
    for partition, lanes in enumerate(zip(left, right)):
        term = tree([Fraction(float(x)) * Fraction(float(y)) for x, y in zip(*lanes)], 11)
        chain = (partition // 32, partition // 8 % 2 if left.shape[1] == 4 else 0)
        chains[chain] = rounded(chains.get(chain, 0) + term, 24)
    with np.errstate(over="ignore"):
        return np.float32(float(tree([chains[key] for key in sorted(chains)], 24)))


def expected(left, right):
    return [[dot(left[..., m], right[..., n]) for n in range(right.shape[2])] for m in range(left.shape[2])]


def spread(dtype, binades, *shape, seed):
    exponents = np.random.default_rng(seed).integers(-binades, binades // 2 + 1, shape)
    largest = float(finfo(dtype).max)
    return np.clip(numbers(*shape, seed=seed) * 2.0**exponents, -largest, largest).astype(dtype)


def multiply(a, b, times=1):
    total = tile(a.shape[-1], b.shape[-1], buffer=nl.psum)
    mode = nisa.matmul_perf_mode.double_row if len(a.shape) == 3 else nisa.matmul_perf_mode.none
    for _ in range(times):
        nisa.nc_matmul(total, nl.load(a), nl.load(b), perf_mode=mode)
    return stored_psum(total)


def exact(kernel, *args):
    return compiled(kernel, *args, target="trn3").run(*args, backend="exact")


@pytest.mark.parametrize(("depth", "rows", "columns"), [(128, 3, 17), (70, 5, 1), (128, 1, 1), (5, 1, 4)])
@pytest.mark.parametrize(("dtype", "binades"), [(bfloat16, 4), (bfloat16, 100), (np.float16, 8), (float8_e5m2, 12)])
def test_plain_products(dtype, binades, depth, rows, columns):
    a, b = spread(dtype, binades, depth, rows, seed=1), spread(dtype, binades, depth, columns, seed=2)
    np.testing.assert_array_equal(exact(multiply, a, b), expected(a[:, None], b[:, None]))


@pytest.mark.parametrize(("depth", "rows", "columns"), [(128, 2, 5), (40, 3, 1)])
@pytest.mark.parametrize("dtype", [float8_e4m3fn, float8_e5m2])
def test_double_row(dtype, depth, rows, columns):
    a, b = spread(dtype, 6, depth, 2, rows, seed=1), spread(dtype, 6, depth, 2, columns, seed=2)
    np.testing.assert_array_equal(exact(multiply, a, b), expected(a, b))


@pytest.mark.parametrize(("depth", "scale_range"), [(128, 6), (32, 6), (64, 120)])
def test_mx(depth, scale_range):
    def kernel(a, a_scale, b, b_scale):
        total = tile(2, 3, buffer=nl.psum)
        left, right = (nl.load(each).view(nl.float8_e4m3fn_x4) for each in (a, b))
        nisa.nc_matmul_mx(total, left, right, nl.load(a_scale), nl.load(b_scale))
        return stored_psum(total)

    arguments, factors = [], []
    for columns in (2, 3):
        values = spread(float8_e4m3fn, 6, depth, columns, 4, seed=columns)
        exponents = np.random.default_rng(columns).integers(-scale_range, scale_range // 2, (depth, columns))
        arguments += [values.view(np.uint32)[..., 0], (exponents + 127).astype(np.uint8)]
        of_partition = exponents[[32 * (partition // 32) + partition % 32 // 8 for partition in range(depth)]]
        factors.append((values.astype(np.float64) * 2.0 ** of_partition[..., None]).swapaxes(1, 2))
    np.testing.assert_array_equal(exact(kernel, *arguments), expected(*factors))


def column(*values, dtype=bfloat16):
    return np.array(values, dtype)[:, None]


def test_the_quadrants_keep_small_terms_that_one_chain_would_lose():
    a, b = column(1, *[2.0**-12] * 127), column(1, *[2.0**-12] * 127)
    assert exact(multiply, a, b) == np.float32(1 + 96 * 2.0**-24)


def test_only_the_result_has_the_range_of_float32():
    assert exact(multiply, column(2.0**127, -(2.0**127), 1), column(2, 2, 1)) == 1
    assert exact(multiply, column(2.0**127, 2.0**127), column(1, 1)) == np.inf
    assert exact(multiply, column(*[2.0**-75] * 4), column(*[2.0**-75] * 4)) == 2.0**-148


def test_infinities_and_nan():
    a = np.array([[np.inf, np.inf, np.nan, 1], [1, -np.inf, 1, 1]], bfloat16)
    np.testing.assert_array_equal(exact(multiply, a, column(1, 1)), column(np.inf, np.nan, np.nan, 2, dtype=np.float32))


def test_an_infinity_changes_only_the_results_that_it_takes_part_in():
    a, b = spread(bfloat16, 100, 128, 3, seed=1), spread(bfloat16, 100, 128, 4, seed=2)
    a[5, 1], b[5] = -np.inf, [2, -(2.0**-100), 0, 3]
    result = exact(multiply, a, b)
    np.testing.assert_array_equal(result[1], [-np.inf, np.inf, np.nan, -np.inf])
    np.testing.assert_array_equal(result[::2], expected(a[:, None, ::2], b[:, None]))


@pytest.mark.parametrize("cancel", [False, True])
def test_extreme_exponents_in_a_result_of_several_cache_blocks(cancel):
    a, b = spread(bfloat16, 100, 40, 70, seed=1), spread(bfloat16, 100, 40, 512, seed=2)
    if cancel:
        a[:2], b[:2] = 2.0**120, column(2.0**120, -(2.0**120))
    np.testing.assert_array_equal(exact(multiply, a, b)[:, ::256], expected(a[:, None], b[:, None, ::256]))


def test_ties_round_to_even_beside_extreme_exponents():
    a = np.array([[1, 1], [2.0**-24, 2.0**-23], [0, 2.0**-24], [2.0**-120, 0]], bfloat16)
    result = exact(multiply, a, column(1, 1, 1, 2.0**-120))
    np.testing.assert_array_equal(result, column(1, 1 + 2.0**-22, dtype=np.float32))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tiny_term_can_decide_one_rounding_after_another(sign):
    """The first term lifts a tie to the next value, which lifts the next tie, and so on up to the largest term."""
    ladder = [2.0**exponent for exponent in range(-119, 98, 24)]
    a = np.array([[sign * 2.0**-126, 0], *([sign * step] * 2 for step in ladder)], bfloat16)
    b = np.array([[2.0**-10, 1], *[[1, 1]] * len(ladder)], bfloat16)
    np.testing.assert_array_equal(exact(multiply, a, b)[:, 0], [sign * (2.0**97 + 2.0**74), sign * 2.0**97])


def test_tiny_terms_remain_when_the_large_ones_cancel():
    a, b = spread(bfloat16, 100, 64, 4, seed=1), spread(bfloat16, 100, 64, 6, seed=2)
    a[:, ::2], b[:, 1::3] = 0, 0
    a[:3, ::2], b[:3, 1::3] = column(2.0**60, -(2.0**60), 2.0**-60), column(2.0**60, 2.0**60, -(2.0**-60))
    result = exact(multiply, a, b)
    assert (result[::2, 1::3] == -(2.0**-120)).all()
    np.testing.assert_array_equal(result, expected(a[:, None], b[:, None]))


def test_psum_adds_each_result_in_float32():
    a, b = numbers(128, 4, dtype=bfloat16), numbers(128, 4, dtype=bfloat16, seed=1)
    once = np.array(expected(a[:, None], b[:, None]))
    np.testing.assert_array_equal(exact(multiply, a, b, 3), once + once + once)


def test_float32_inputs_are_summed_in_float64():
    a, b = numbers(128, 4), numbers(128, 6, seed=1)
    np.testing.assert_array_equal(exact(multiply, a, b), (a.astype(np.float64).T @ b).astype(np.float32))


def test_other_runs_of_the_program_are_not_affected():
    a = np.zeros((1, 2, 16), float8_e4m3fn)
    a[0, 0], a[0, 1] = 64, 1
    program = compiled(multiply, a, a, target="trn3")
    assert [program.run(a, a, backend=name)[0, 0] for name in ("exact", "reference", "machine")] == [4096, 4097, 4097]
    with pytest.raises(UsageError, match="not for the exact backend"):
        program.run(a, a, backend="exact", sanitize=True)
