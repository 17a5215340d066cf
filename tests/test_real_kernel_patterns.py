"""Ways of writing a kernel that public kernels rely on, each in a few lines. See docs/real-kernels.md."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import codes, counting, numbers, run, stored, tile

import nki_compiler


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
