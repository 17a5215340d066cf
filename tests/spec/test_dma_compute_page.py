"""AWS's page on `nisa.dma_compute`, from Python to results. Refusals are in tests/passes/verify/test_transfers.py."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal
from support import compiled, counting, one, run, stored, tile

from nki_compiler import DeviceError

BINS = counting(8, 3)
GAINS = 100 * counting(2, 3)


@pytest.mark.parametrize("memory", [nl.sbuf, nl.shared_hbm])
@pytest.mark.parametrize("count, scales", [(1, None), (3, [1.0] * 3), (16, None)])
def test_sources_of_any_memory_and_shape_add_up_element_by_element(memory, count, scales):
    def kernel(layers):
        sources = [nl.load(layers[n]) if n % 2 else layers[n].reshape((2, 12)) for n in range(count)]
        total = tile(6, 4, buffer=memory)
        nisa.dma_compute(total, sources, nl.add, scales)
        return stored(total)

    layers = counting(16, 8, 3)
    assert_array_equal(run(kernel, layers), layers[:count].sum(0).reshape(6, 4))


@pytest.mark.parametrize(
    "parts, dtype, expected",
    [
        ([one(200, np.uint8), one(200, np.uint8), one(-0.25, bfloat16)], nl.float32, 399.75),
        ([one(0.25, np.float16)] * 7, nl.int8, 2),
        ([one(2**24 + 1), one(0)], nl.int32, 2**24),
    ],
)
def test_sources_are_cast_to_float32_and_the_sum_to_the_result(parts, dtype, expected):
    def kernel(*sources):
        total = tile(1, 1, dtype=dtype)
        nisa.dma_compute(total, list(sources), nl.add)
        return stored(total)

    assert run(kernel, *parts).item() == expected


def scatter_add(bins, gains, which, order):
    chosen = bins.vector_select(0, nl.load(which))
    nisa.dma_compute(chosen, [chosen, nl.load(gains)][::order], nl.add)
    return bins


def gather_add(bins, gains, which, order):
    total = nl.load(gains)
    nisa.dma_compute(total, [total, bins.vector_select(0, nl.load(which))][::order], nl.add)
    return stored(total)


@pytest.mark.parametrize("order", [1, -1])
def test_an_indexed_sum_takes_its_two_sources_in_either_order(order):
    which, scattered = np.uint32([[7], [2]]), BINS.copy()
    scattered[[7, 2]] += GAINS
    assert_array_equal(run(scatter_add, BINS, GAINS, which, order), scattered)
    assert_array_equal(run(gather_add, BINS, GAINS, which, order), GAINS + BINS[[7, 2]])


@pytest.mark.parametrize("kernel", [scatter_add, gather_add])
def test_an_index_past_the_tensor_is_a_fault(kernel):
    with pytest.raises(DeviceError, match="index 8"):
        run(kernel, BINS, GAINS, np.uint32([[0], [8]]), 1)


def test_the_sanitizer_holds_a_scatter_to_its_unique_indices():
    args = BINS.copy(), GAINS, np.uint32([[4], [4]]), 1
    with pytest.raises(DeviceError, match="repeated-scatter-index"):
        compiled(scatter_add, *args).run(*args, sanitize=True)
