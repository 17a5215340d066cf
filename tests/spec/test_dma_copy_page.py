"""AWS's page on `nisa.dma_copy`, from Python to results. Its refusals are in tests/passes/verify/test_transfers.py."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3, float8_e5m2
from numpy.testing import assert_array_equal
from support import compiled, counting, one, run, stored, tile

from nki_compiler import DeviceError

DGE, OOB = nisa.dge_mode, nisa.oob_mode
SHELF = counting(9, 5)


def placed(tensor, memory):
    copy = tile(*tensor.shape, dtype=tensor.dtype, buffer=memory)
    nisa.dma_copy(copy, tensor)
    return copy


def indices(*values):
    return np.array(values, np.int32)[:, None]


@pytest.mark.parametrize("source", [nl.sbuf, nl.private_hbm])
@pytest.mark.parametrize("target", [nl.sbuf, nl.shared_hbm])
@pytest.mark.parametrize("operator, kept", [(None, 0), (np.add, 1), (nl.add, 1)])
def test_it_overwrites_or_adds_between_any_two_memories_and_shapes(source, target, operator, kept):
    def kernel(new, old):
        destination = placed(old, target)
        nisa.dma_copy(destination, placed(new, source), operator)
        return stored(destination)

    old = 100 * counting(3, 15)
    assert_array_equal(run(kernel, SHELF, old), SHELF.reshape(3, 15) + kept * old)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.float16, bfloat16, float8_e5m2])
def test_one_dtype_on_both_sides_keeps_every_bit(dtype):
    data = np.random.default_rng(0).integers(0, 256, (4, 64), np.uint8).view(dtype)
    assert run(lambda x: stored(placed(x, nl.sbuf)), data).tobytes() == data.tobytes()


@pytest.mark.parametrize(
    "values, source, target",
    [
        ([2**25 + 2**17 + 1, -7], np.int32, bfloat16),  # one rounding would go up; the tie left by the first goes down
        ([2**26 + 3, 9], np.uint32, np.int32),
        ([0.3, -100.0], np.float16, float8_e4m3),
        ([-128, 127], np.int8, np.float16),
    ],
)
def test_a_conversion_takes_two_steps_through_float32(values, source, target):
    data = np.array([values], source)
    result = run(lambda x: stored(nl.load(x, np.dtype(target).name)), data)
    assert result.tobytes() == data.astype(np.float32).astype(target).tobytes()


def test_the_sum_is_formed_in_float32_and_cast_once():
    def kernel(total, part):
        nisa.dma_copy(total, part, nl.add)
        return total

    # Cast to float16 first, the part would be 1, and 2049 would round down to 2048.
    assert run(kernel, one(2048, np.float16), one(1.0003, np.float32)).item() == 2050
    assert run(kernel, one(2**24), one(1)).item() == 2**24


@pytest.mark.parametrize(
    "mode, engine, issuer",
    [
        (DGE.none, nisa.engine.unknown, "sync"),
        (DGE.swdge, nisa.engine.unknown, "gpsimd"),
        (DGE.hwdge, nisa.engine.unknown, "sync"),
        (DGE.hwdge, nisa.engine.scalar, "scalar"),
    ],
)
def test_each_dge_mode_has_its_engine_and_moves_the_same_data(mode, engine, issuer):
    def kernel(shelf):
        copy = tile(9, 5, buffer=nl.shared_hbm)
        nisa.dma_copy(copy, shelf, dge_mode=mode, engine=engine)
        return copy

    assert_array_equal(run(kernel, SHELF), SHELF)
    (line,) = [line for line in compiled(kernel, SHELF).ir("trn").splitlines() if "trn.dma_copy" in line]
    assert f"dge_mode = {mode.name}" in line and f"engine = {issuer}" in line


@pytest.mark.parametrize("mode", [DGE.swdge, DGE.hwdge, DGE.unknown])
def test_both_start_addresses_may_be_dynamic_and_are_checked(mode):
    def kernel(shelf, source, target, oob_mode):
        copy = placed(shelf, nl.shared_hbm)
        taken, put = shelf[nl.ds(nl.load(source), 1)], copy[nl.ds(nl.load(target), 1)]
        nisa.dma_copy(put, taken, oob_mode=oob_mode, dge_mode=mode)
        return copy

    assert_array_equal(run(kernel, SHELF, one(8), one(0), OOB.error), SHELF[[8, *range(1, 9)]])
    for source, target in [(9, 0), (8, -1)]:
        assert_array_equal(run(kernel, SHELF, one(source), one(target), OOB.skip), SHELF)
        with pytest.raises(DeviceError, match="out of bounds"):
            run(kernel, SHELF, one(source), one(target), OOB.error)


def reshelve(shelf, sources, targets, mode=DGE.swdge, operator=None, oob_mode=OOB.error):
    copy, taken = placed(shelf, nl.shared_hbm), nl.full((sources.shape[0], 5), -1.0, nl.float32)
    nisa.dma_copy(taken, shelf.vector_select(0, nl.load(sources)), oob_mode=oob_mode, dge_mode=DGE.swdge)
    nisa.dma_copy(copy.vector_select(0, nl.load(targets)), taken, operator, oob_mode, mode)
    return copy


def test_software_dge_gathers_and_scatters():
    expected = SHELF.copy()
    expected[[0, 8, 3]] = SHELF[[7, 2, 4]]
    assert_array_equal(run(reshelve, SHELF, indices(7, 2, 4), indices(0, 8, 3)), expected)


def test_a_stray_index_is_a_fault_unless_it_is_skipped():
    sources, targets = indices(9, 2, 4), indices(0, -1, 3)
    with pytest.raises(DeviceError, match="index 9"):
        run(reshelve, SHELF, sources, targets)
    expected = SHELF.copy()
    expected[0], expected[3] = -1, SHELF[4]
    assert_array_equal(run(reshelve, SHELF, sources, targets, DGE.swdge, None, OOB.skip), expected)


def test_without_dge_repeated_indices_add_up_and_are_no_finding():
    args = SHELF, indices(1, 2, 3, 4), indices(6, 0, 6, 6), DGE.none, nl.add
    expected = SHELF.copy()
    np.add.at(expected, [6, 0, 6, 6], SHELF[1:5])
    assert_array_equal(run(reshelve, *args), expected)
    assert_array_equal(compiled(reshelve, *args).run(*args, sanitize=True), expected)
