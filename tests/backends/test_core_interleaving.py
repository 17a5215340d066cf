"""Without a seed, two cores interleave their stores to shared memory, and so run at about the same pace."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting

from nki_compiler import DeviceError

BACKENDS = ["machine", "reference"]


def zero_then_scatter(x, rows):
    """Each core zeroes half of the result, and then scatters into all of it."""
    out, core = nl.ndarray((16, 4), dtype=x.dtype, buffer=nl.shared_hbm), nl.program_id()
    for row in range(8 * core, 8 * core + 8, 2):
        nl.store(out[row : row + 2], nl.zeros((2, 4), x.dtype))
    nisa.dma_copy(dst=out.ap([[4, 2], [1, 4]], vector_offset=nl.load(rows[core])), src=nl.load(x[core]))
    return out


ARGS = counting(2, 2, 4) + 1, np.int32([[[1], [14]], [[6], [9]]])


@pytest.mark.parametrize("backend", BACKENDS)
def test_early_stores_of_one_core_come_before_late_ones_of_the_other(backend):
    expected = np.zeros((16, 4), np.float32)
    expected[[1, 14, 6, 9]] = ARGS[0].reshape(4, 4)
    np.testing.assert_array_equal(compiled(zero_then_scatter, *ARGS, lnc=2).run(*ARGS, backend=backend), expected)


def test_the_sanitizer_still_asks_for_the_barrier():
    with pytest.raises(DeviceError) as raised:
        compiled(zero_then_scatter, *ARGS, lnc=2).run(*ARGS, sanitize=True)
    assert raised.value.diagnostic.code == "cores-write-race"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_load_with_no_barrier_before_it_comes_too_early(backend):
    def swap_halves(x):
        halves, out = (nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm) for _ in range(2))
        core = nl.program_id()
        nl.store(halves[core], nl.load(x[core]))
        nl.store(out[core], nl.load(halves[1 - core]))
        return out

    x = ARGS[0]
    assert not np.array_equal(compiled(swap_halves, x, lnc=2).run(x, backend=backend), x[::-1])
