"""Ways of writing a kernel that public kernels rely on, each in a few lines. See docs/real-kernels.md."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import codes, compiled, counting, numbers, run, stored, tile

import nki_compiler
from nki_compiler.passes.verify_trn import check_trn


@pytest.mark.filterwarnings("error")
def test_if_tile_asks_whether_it_was_given():
    def shifted(data, shift):
        return nl.add(data, shift) if shift else data

    def kernel(x, y):
        return stored(shifted(shifted(nl.load(x), nl.load(y)), None))

    x, y = numbers(4, 8), counting(4, 8)  # the shift holds a zero
    np.testing.assert_array_equal(nki.simulate(kernel)(x, y), x + y)
    assert codes(kernel, x, y) == []


@pytest.mark.parametrize(
    "condition",
    [
        lambda t: nl.greater(t, 0.0),
        lambda t: nl.greater(t, 0.0)[:2],
        lambda t: nl.logical_and(t, t),
        lambda t: nl.logical_not(nl.equal(t, 0.0)),
        lambda t: nl.all(t, axis=1),
    ],
)
def test_a_condition_has_the_truth_of_its_values(condition):
    def kernel(x):
        assert condition(nl.load(x)), "holds a zero"
        return x

    nki.simulate(kernel)(counting(4, 8) + 1)
    with pytest.raises(AssertionError, match="holds a zero"):
        nki.simulate(kernel)(counting(4, 8))


@pytest.mark.parametrize("working_core", [0, 1])
def test_a_core_may_take_an_empty_share(working_core):
    def kernel(x):
        result = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        core = nl.program_id(0)
        rows = int(core == working_core)
        share = nl.ds(int(core > working_core), rows)
        source, target = x[share, :], result[share]
        assert source.shape == (rows, 8)
        for row in range(rows):
            nisa.dma_copy(target[row : row + 1], source[row : row + 1])
        return result

    x = numbers(1, 8)
    np.testing.assert_array_equal(run(kernel, x, lnc=2), x)


def test_an_instruction_cannot_use_an_empty_share():
    def kernel(x):
        nisa.dma_copy(tile(4, 8), x[nl.ds(0, 0)])
        return x

    (found,) = nki_compiler.check(kernel, numbers(4, 8))
    assert found.code == "index-out-of-range" and "src is `x` (0, 8), which holds no element" in found.message


def centred_sums(x):
    """Each row's sum of `x - max(x)`, through two tiles that are both as wide as `x`."""
    rows, width = x.shape
    top, total, centred, data = tile(rows, 1), tile(rows, 1), tile(rows, width), tile(rows, width)
    nisa.dma_copy(data, x)
    nisa.tensor_reduce(top, nl.maximum, data, axis=1)
    nisa.tensor_scalar(centred, data, nl.subtract, top)
    nisa.tensor_reduce(total, nl.add, centred, axis=1)
    return stored(total), stored(data[:, :8])


@pytest.mark.parametrize("rows", [3, 64])
def test_wide_tiles_of_few_rows_share_their_bytes(rows):
    x = np.random.default_rng(0).integers(0, 9, (rows, 32768)).astype(np.float32)
    total, kept = run(centred_sums, x)
    np.testing.assert_array_equal(total, (x - x.max(1, keepdims=True)).sum(1, keepdims=True))
    np.testing.assert_array_equal(kept, x[:, :8])
    program = compiled(centred_sums, x)
    assert program.diagnostics == [] and check_trn(program.module) == []
    np.testing.assert_array_equal(program.run(x, sanitize=True)[0], total)


def test_wide_tiles_of_many_rows_do_not():
    assert codes(centred_sums, nki_compiler.TensorSpec((65, 32768), "float32")) == ["sbuf-overflow"]


def test_a_tile_that_uses_an_accumulator_stays_in_its_partitions():
    def kernel(x):
        data, powers, total = nl.load(x), tile(*x.shape), tile(4, 1)
        nisa.activation(
            powers, nl.exp, data, reduce_op=nl.add, reduce_res=total, reduce_cmd=nisa.reduce_cmd.reset_reduce
        )
        return stored(total)

    assert codes(kernel, nki_compiler.TensorSpec((4, 32768), "float32")) == ["sbuf-overflow"]
