"""Allocation, spilling and scheduling, through whole kernels."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import codes, compiled, counting, numbers, one, run, stored, tile

from nki_compiler import TensorSpec
from nki_compiler.dialects import trn
from nki_compiler.passes.verify_trn import implied_waits

WIDE = 12_000
"""Four float32 tiles of this width fit in trn2's SBUF, and five do not."""


def addresses(program, memory):
    return [tensor.address for tensor in trn.cores_of(program.module)[0].tensors if tensor.buffer.memory == memory]


def kinds(program, engine):
    return [op.form.kind for op in trn.cores_of(program.module)[0].streams()[engine]]


def matmuls(x):
    left, out = nl.load(x), tile(20, 8, 8, buffer=nl.shared_hbm)
    for index in range(20):
        nl.store(out[index], nl.copy(nl.matmul(left, left, transpose_x=True)))
    return out


def test_psum_banks_rotate_unless_at_o0():
    x = TensorSpec((8, 8), "float32")
    banks = [index % 8 for index in range(20)]
    assert addresses(compiled(matmuls, x), "psum") == [2048 * bank for bank in banks]
    assert set(addresses(compiled(matmuls, x, optimize=False), "psum")) == {0}


def test_no_wait_is_implied_by_another():
    assert implied_waits(compiled(matmuls, TensorSpec((8, 8), "float32")).module) == []


def test_a_spilled_tile_keeps_its_parts():
    def kernel(x):
        tiles = [tile(2, WIDE) for _ in range(7)]
        for row in (0, 1):
            for index, each in enumerate(tiles):
                nisa.dma_copy(dst=each[row], src=x[index, row : row + 1])
        for each in tiles[1:]:
            nisa.tensor_tensor(tiles[0], tiles[0], each, nl.add)
        return stored(tiles[0])

    x = counting(7, 2, WIDE)
    np.testing.assert_array_equal(run(kernel, x), x.sum(0))
    (warning,) = compiled(kernel, x).diagnostics
    assert warning.code == "sbuf-spill" and f"{7 * 4 * WIDE} bytes" in warning.message and "`tiles`" in warning.message


@pytest.mark.parametrize("address", [None, (0, 0)])
def test_a_spill_beside_a_pinned_tile_says_that_the_vendor_refuses_it(address):
    def kernel(x):
        small = nl.ndarray((2, 8), nl.float32, address=address)
        nisa.memset(small, 1.0)
        tiles = [nl.load(x[index]) for index in range(5)]
        for each in tiles[1:]:
            nisa.tensor_tensor(tiles[0], tiles[0], each, nl.add)
        return stored(tiles[0]), stored(small)

    (warning,) = compiled(kernel, TensorSpec((5, 2, WIDE), "float32")).diagnostics
    assert warning.code == "sbuf-spill" and ("NCC_EGCA111" in str(warning.notes)) == (address is not None)


@pytest.mark.parametrize("used_inside", [2, 6])
@pytest.mark.parametrize("trips", [0, 3])
def test_spills_around_and_inside_a_device_loop(used_inside, trips):
    def kernel(x, count):
        tiles = [nl.load(x[index]) for index in range(6)]

        def body(_):
            for each in tiles[:used_inside]:
                nisa.tensor_tensor(each, each, nl.ones((1, WIDE), nl.float32), nl.add)

        nl.fori_loop(0, nisa.scalar_load(nl.load(count)), body)
        out = tile(*x.shape, buffer=nl.shared_hbm)
        for index, each in enumerate(tiles):
            nl.store(out[index], each)
        return out

    x = counting(6, 1, WIDE)
    expected = x + trips * (np.arange(6) < used_inside).reshape(6, 1, 1)
    np.testing.assert_array_equal(run(kernel, x, one(trips)), expected)


def test_a_tile_lives_through_the_loop_that_uses_it():
    def kernel(x):
        kept, total = nl.load(x), nl.zeros(x.shape, nl.float32)

        def body(_):
            nisa.tensor_tensor(total, total, kept, nl.add)
            nisa.tensor_tensor(total, total, nl.ones(x.shape, nl.float32), nl.add)

        nl.fori_loop(0, 3, body)
        return stored(total)

    np.testing.assert_array_equal(run(kernel, counting(4, 8)), 3 * counting(4, 8) + 3)


def test_tiles_that_fit_only_when_packed_by_size_do_not_spill():
    def kernel(x):
        first, kept = nl.load(x[:, :20_000]), nl.load(x[:, :10_000])
        nl.store(x[:, :20_000], first)
        nl.store(x, nl.load(x))
        nl.store(x[:, :10_000], kept)

    assert codes(kernel, TensorSpec((1, 40_000), "float32")) == []


def test_allocated_tiles_share_banks_with_pinned_ones_that_are_dead():
    def kernel(x):
        left, out = nl.load(x), tile(9, 8, 8, buffer=nl.shared_hbm)
        for index in range(9):
            total = tile(8, 8, buffer=nl.psum, address=(0, 2048 * index) if index < 8 else None)
            nisa.nc_matmul(total, left, left)
            nl.store(out[index], nl.copy(total))
        return out

    x = counting(8, 8)
    np.testing.assert_array_equal(run(kernel, x), np.broadcast_to(x.T @ x, (9, 8, 8)))


def test_matmuls_accumulate_only_where_they_overlap():
    def kernel(x):
        left, total = nl.load(x), tile(8, 12, buffer=nl.psum)
        nisa.nc_matmul(total[:4, :8], left[:, :4], left)
        nisa.nc_matmul(total[:, 4:], left, left)
        nisa.nc_matmul(total[:, :4], left, left[:, :4])
        return stored(nl.copy(total))

    x, expected = counting(8, 8), np.zeros((8, 12), np.float32)
    for rows, columns in ((4, slice(0, 8)), (8, slice(4, 12)), (8, slice(0, 4))):
        expected[:rows, columns] += (x.T @ x)[:rows, : columns.stop - columns.start]
    np.testing.assert_array_equal(run(kernel, x), expected)


def test_activations_that_share_a_table_are_grouped():
    def kernel(x):
        source = nl.load(x)
        return [stored(function(source)) for _ in range(4) for function in (nl.exp, nl.silu)]

    assert kinds(compiled(kernel, numbers(4, 8)), "scalar").count("act_table_load") == 2
    assert kinds(compiled(kernel, numbers(4, 8), optimize=False), "scalar").count("act_table_load") == 8


@pytest.mark.parametrize(("kib", "unused", "later"), [(8, 25, 5), (48, 4, 1)])
def test_loads_take_unused_bytes_and_then_rotate_within_a_sixth_of_sbuf(kib, unused, later):
    def kernel(x):
        for _ in range(60):
            nl.store(x, nl.load(x))
        return x

    placed = addresses(compiled(kernel, TensorSpec((128, 256 * kib), "float32")), "sbuf")
    assert (len(set(placed[:unused])), len(set(placed)), len(set(placed[-20:]))) == (unused, unused, later)


def test_loads_run_ahead_of_stores():
    def kernel(x):
        out = tile(*x.shape, buffer=nl.shared_hbm)
        for top in range(0, x.shape[0], 128):
            nl.store(out[top : top + 128], nl.exp(nl.load(x[top : top + 128])))
        return out

    x = TensorSpec((4096, 2048), "float32")
    assert compiled(kernel, x).profile().time_ns < 0.7 * compiled(kernel, x, optimize=False).profile().time_ns


def test_a_tall_tile_of_which_only_the_first_rows_are_used():
    def kernel(x):
        tall = tile(2**32, 8)
        nisa.dma_copy(dst=tall[:4], src=x)
        return stored(tall[:4])

    np.testing.assert_array_equal(run(kernel, counting(4, 8)), counting(4, 8))
