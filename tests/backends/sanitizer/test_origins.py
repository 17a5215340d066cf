"""The sanitizer traces a NaN or an overflow in an output to the instruction, the element and the trip that made it."""

import inspect

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
from support import compiled, counting, kernel_warnings, stored, tile

from nki_compiler.backends.sanitizer import runs
from nki_compiler.backends.sanitizer.nonfinite import is_finite

INF = float("inf")
X = counting(4, 8)
PAIR = ncc.ReplicaGroup([[0, 1]])
RESTART = {"reduce_op": nl.add, "reduce_cmd": nisa.reduce_cmd.reset_reduce}
CONTINUE = {"reduce_op": nl.add, "reduce_cmd": nisa.reduce_cmd.reduce}


def changed(array, **values):
    """A copy of an array, where `at12=v` sets element [1, 2]."""
    array = array.copy()
    for name, value in values.items():
        array[int(name[2]), int(name[3])] = value
    return array


def findings(kernel, *args, others=(), seed=None, **options):
    """The warnings of a sanitized run. `others` holds the arguments of any further ranks."""
    program = compiled(kernel, *args, **options)
    with kernel_warnings() as found:
        if others:
            program.run_ranks([args, *others], sanitize=True, seed=seed)
        else:
            program.run(*args, sanitize=True, seed=seed)
    return found


def finds(kernel, *args, code="nan-output", words=(), **options):
    """Assert that there is a finding on each line marked `# here` and on no other, and that the first has the words."""
    found, (lines, first) = findings(kernel, *args, **options), inspect.getsourcelines(kernel)
    marked = [first + number for number, line in enumerate(lines) if "# here" in line]
    assert sorted((each.code, each.line) for each in found) == [(code, line) for line in marked]
    text = " ".join([found[0].message, *found[0].notes])
    assert all(word in text for word in words), text


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"optimize": False}, {"lnc": 2, "seed": 2}])
def test_a_nan_is_reported_where_it_was_made(options):
    def kernel(x):
        mask = nl.multiply(nl.load(x), -INF)  # here
        return stored(nl.exp(nl.add(mask, 1.0)))

    words = ["element [2, 5] of `mask`", "`data` is 0", "`operand0` is -inf", "reaches element [2, 5]"]
    finds(kernel, changed(X + 1, at25=0), words=words, **options)


def test_harmless_nans_and_infinities_are_no_finding():
    def overwritten(x):
        data = nl.multiply(nl.load(x), INF)
        out = stored(data)
        nisa.dma_copy(out, nl.load(x))
        return out

    def selected_away(x):
        data = nl.multiply(nl.load(x), INF)
        nisa.affine_select(data, [[1, 8]], 0, data, 0.0, cmp_op=nl.greater)
        return stored(data)

    def replaced(x):
        data = nl.multiply(nl.load(x), INF)
        nisa.tensor_copy_predicated(data, nl.load(x), nl.ones((4, 8), nl.uint8))
        return stored(data)

    for kernel in (overwritten, selected_away, replaced, lambda x: stored(nl.add(nl.load(x), -INF))):
        assert not findings(kernel, X)
    assert not findings(lambda x: stored(nl.exp(nl.multiply(nl.load(x), 100.0))), X)


def test_a_nan_or_an_infinity_of_the_input_is_no_finding():
    def kernel(x):
        data = nl.load(x)
        nl.multiply(data, INF)
        return stored(nl.sum(nl.add(data, 1.0), axis=1, keepdims=True)), stored(nl.copy(data, dtype=nl.float16))

    assert not findings(kernel, changed(X, at11=np.nan, at22=INF))


def test_the_nan_that_arrives_is_told_from_earlier_ones():
    def kernel(x):
        data, out = tile(4, 8), tile(1, 1)
        nisa.tensor_scalar(data, nl.zeros((4, 8), nl.float32), nl.multiply, INF)

        def body(i):
            nisa.tensor_scalar(data, nl.zeros((4, 8), nl.float32), nl.multiply, -INF)  # here

        nl.fori_loop(0, 300, body)
        nisa.dma_copy(out, data[3:4, 6:7])
        return stored(out)

    finds(kernel, X, words=["element [3, 6] of `data`", "in trip 299", "reaches element [0, 0]"])


def test_each_line_that_reaches_an_output_is_reported():
    def kernel(x):
        first = nl.multiply(nl.load(x), INF)  # here
        second = nl.full((4, 8), float("nan"), nl.bfloat16)  # here
        return stored(first), stored(second)

    finds(kernel, X)


def test_a_matmul_and_its_accumulation():
    def kernel(a, b, c):
        total, ones = tile(8, 8, buffer=nl.psum), nl.load(c)
        nisa.nc_matmul(total, nl.load(a), ones, accumulate=False)
        nisa.nc_matmul(total, nl.load(b), ones, accumulate=True)  # here
        nisa.nc_matmul(total, ones, ones, accumulate=True)
        out = tile(8, 8)
        nisa.tensor_copy(out, total)
        return stored(out)

    words = ["[3, 0] of `total`", "`dst` is inf", "`stationary` ranges from -inf to 27", "`moving` is 1"]
    finds(kernel, changed(X, at13=INF), changed(X, at23=-INF), np.ones_like(X), words=words)


def test_a_reduction():
    def kernel(x):
        return stored(nl.sum(nl.load(x), axis=1, keepdims=True))  # here

    finds(kernel, changed(X, at21=INF, at26=-INF), words=["[2, 0]", "ranges from -inf to inf"])


def test_an_accumulator_that_a_later_instruction_reads_out():
    def kernel(a, b):
        data, total = tile(4, 8), tile(4, 1)
        nisa.activation(data, nl.copy, nl.load(a), **RESTART)
        nisa.activation(data, nl.copy, nl.load(b), **CONTINUE)  # here
        nisa.activation(data, nl.exp, nl.load(b), **CONTINUE, reduce_res=total)
        return stored(total)

    finds(kernel, changed(X, at10=INF), changed(X, at17=-INF), words=["accumulator of partition 1"])
    assert not findings(kernel, changed(X, at10=np.nan), X)


def test_a_nan_keeps_its_origin_through_an_accumulator():
    def kernel(x):
        data, total = tile(4, 8), tile(4, 1)
        nisa.activation(data, nl.exp, nl.load(x), scale=-INF, **RESTART)  # here
        nisa.activation(data, nl.exp, nl.load(x), **CONTINUE, reduce_res=total)
        return stored(total)

    finds(kernel, X, words=["[0, 0] of `data`"])


@pytest.mark.parametrize("dtype, becomes", [(nl.float16, "inf"), (nl.float8_e5m2, "inf"), (nl.float8_e4m3fn, "nan")])
def test_a_cast_that_overflows(dtype, becomes):
    def kernel(x):
        narrow = nl.multiply(nl.load(x), 2.0, dtype=dtype)  # here
        return stored(nl.add(narrow, 1.0, dtype=nl.float32))

    words = [f"100000 does not fit in {dtype}", f"becomes {becomes}", "[3, 1] of `narrow`"]
    finds(kernel, changed(X, at31=50000), code="cast-overflow", words=words, target="trn3")


def test_an_overflow_that_is_clamped_or_becomes_a_nan():
    def clamped(x):
        return stored(nl.minimum(nl.copy(nl.load(x), dtype=nl.float16), 9.0))

    def subtracted(x):
        narrow = nl.copy(nl.load(x), dtype=nl.float16)
        return stored(nl.subtract(narrow, narrow))  # here

    assert not findings(clamped, X * 1e5)
    line = inspect.getsourcelines(subtracted)[1] + 1
    finds(subtracted, X * 1e5, words=[f"cast that overflowed at test_origins.py:{line}"])


@pytest.mark.parametrize("rows", [4, 1 << 16])
def test_an_argument_that_is_updated_in_place_changes_once(rows, capsys):
    def kernel(cache):
        data = nl.subtract(nl.load(cache[0:4]), 3.0)
        nl.device_print("printed", data[0:1, 0:1])
        nl.store(cache[0:4], data)
        nl.store(cache[1:2], nl.multiply(data[0:1], INF))  # here

    cache = counting(rows, 8)
    finds(kernel, cache, words=["element [0, 3]", "reaches element [1, 3] of `cache`"])
    np.testing.assert_array_equal(cache[2:4], X[2:] - 3)
    assert capsys.readouterr().out.count("printed") == 1


def test_a_nan_moves_through_a_view_of_another_dtype():
    def kernel(x):
        data, copy = nl.multiply(nl.load(x), INF, dtype=nl.bfloat16), tile(4, 8, dtype=nl.bfloat16)  # here
        nisa.dma_copy(copy.view(nl.int32), data.view(nl.int32))
        return stored(copy)

    finds(kernel, X)


def test_a_scatter_that_adds_to_one_row_twice():
    def kernel(x, rows, out):
        data = nl.multiply(nl.load(x), INF)  # here
        target = out.ap([[8, 4], [1, 8]], vector_offset=nl.load(rows))
        nisa.dma_copy(target, data, dst_rmw_op=nl.add, dge_mode=nisa.dge_mode.none)

    finds(kernel, X, np.array([[2], [2], [0], [2]], np.int32), np.zeros_like(X), words=["element [2, 0] of `out`"])


def test_a_nan_from_the_other_core():
    def kernel(x):
        core, received = nl.program_id(0), tile(4, 8)
        data = nl.multiply(nl.load(x), INF if core else 1.0)  # here
        nisa.sendrecv(data, received, 1 - core, 1 - core, 0)
        out = nl.ndarray((4, 8), nl.float32, nl.shared_hbm)
        if core == 0:
            nisa.dma_copy(out, received)
        return out

    finds(kernel, X, lnc=2, words=["on core 1"])


def test_a_nan_from_another_rank_and_one_that_a_collective_makes():
    def passed_on(x):
        total = tile(4, 8)
        data = nl.multiply(nl.load(x), INF)  # here
        ncc.all_reduce([data], [total], PAIR, nl.add)
        return stored(total)

    def made(x):
        total = tile(4, 8)
        ncc.all_reduce([nl.load(x)], [total], PAIR, nl.add)  # here
        return stored(total)

    finds(passed_on, X + 1, others=[(X,)], ranks=2, words=["on rank 1", "of rank 0"])
    finds(made, changed(X, at12=INF), others=[(changed(X, at12=-INF),)], ranks=2, words=["[1, 2]", "-inf to inf"])
    assert not findings(made, X, others=[(changed(X, at12=np.nan),)], ranks=2)


def test_a_run_with_finite_outputs_is_not_repeated(monkeypatch):
    def kernel(x, cache):
        nl.store(cache[0:4], nl.exp(nl.add(nl.load(x), -INF)))

    monkeypatch.delattr(runs, "OriginTracer")
    assert not findings(kernel, X, np.full((1 << 16, 8), np.nan, np.float32))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu])
def test_is_finite_agrees_with_numpy(dtype):
    size = np.dtype(dtype).itemsize
    values = np.arange(0, 256**size, 1 if size == 1 else 64, dtype=f"u{size}").view(dtype)
    with np.errstate(invalid="ignore"):
        expected = np.isfinite(values.astype(np.float32))
        assert is_finite(values[expected])
        assert [is_finite(np.array([1, value, 2], dtype)) for value in values] == expected.tolist()
