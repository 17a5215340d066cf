"""AWS's page on `nisa.nc_n_gather`, from Python to results. Its refusals are tested in tests/passes/verify."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e5m2
from support import compiled, counting, run, stored, tile

from nki_compiler import DeviceError


def pick(table, choices):
    picked = tile(choices.shape[0], choices.size // choices.shape[0], dtype=table.dtype)
    nisa.nc_n_gather(picked, nl.load(table), nl.load(choices))
    return stored(picked)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.float32, bfloat16, float8_e5m2])
@pytest.mark.parametrize("partitions", [1, 128])
def test_each_partition_picks_from_its_own_flattened_elements(partitions, dtype):
    random = np.random.default_rng(1)
    table = random.integers(0, 256, (partitions, 3, 8), np.uint8).view(dtype)
    flat = table.reshape(partitions, -1)
    choices = random.integers(0, flat.shape[1], (partitions, 2, 9), np.uint32)
    expected = np.take_along_axis(flat, choices.reshape(partitions, -1), 1)
    assert run(pick, table, choices).tobytes() == expected.tobytes()


def test_an_index_counts_in_the_view_and_not_in_its_tile():
    def kernel(table, choices):
        picked = tile(2, 3)
        nisa.nc_n_gather(picked, nl.load(table)[:, 1:, ::2], nl.load(choices))
        return stored(picked)

    table, choices = counting(2, 3, 4), np.uint32([[3, 0, 1], [2, 2, 0]])
    expected = np.take_along_axis(table[:, 1:, ::2].reshape(2, 4), choices, 1)
    np.testing.assert_array_equal(run(kernel, table, choices), expected)


@pytest.mark.parametrize("shape, groups", [((2, 256), 1), ((3, 171), 2), ((1537,), 4)])
def test_gpsimd_runs_one_group_for_each_512_indices(shape, groups):
    table = counting(4, 2000)
    choices = np.random.default_rng(2).integers(0, 2000, (4, *shape), np.uint32)
    np.testing.assert_array_equal(run(pick, table, choices), np.take_along_axis(table, choices.reshape(4, -1), 1))
    (stream,) = [text for text in compiled(pick, table, choices).listing().split(".stream ") if "GATHER" in text]
    assert stream.startswith("GpSimd") and stream.count("GATHER") == groups


@pytest.mark.parametrize("index", [12, 2**32 - 1])
def test_an_index_past_the_partition_is_a_fault(index):
    with pytest.raises(DeviceError, match=f"index {index}"):
        run(pick, counting(2, 3, 4), np.uint32([[11], [index]]))
