"""Kernels whose access patterns have to be split, compared with NumPy."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, run, stored

TABLE = np.arange(8 * 96, dtype=np.float32).reshape(8, 96)
DEEP = [[40, 2], [11, 3], [3, 2], [1, 2]]
COLUMNS = (np.arange(2)[:, None, None, None] * 40 + np.arange(3)[:, None, None] * 11 + [[0, 1], [3, 4]]).ravel()


def checked(kernel, *args, expected):
    """Check a kernel's result on every backend, and return its listing."""
    np.testing.assert_array_equal(run(kernel, *args), expected)
    return compiled(kernel, *args).listing()


@pytest.mark.parametrize("mode, transfers", [("unknown", 1), ("none", 1), ("swdge", 4), ("hwdge", 4)])
@pytest.mark.parametrize("shape", [(8, 24), (6, 32)])
def test_a_deep_static_pattern(mode, transfers, shape):
    def kernel(table):
        tile = nl.ndarray(shape, dtype=nl.float32, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=table.ap([[96, 8], *DEEP]), dge_mode=nisa.dge_mode[mode], name="deep")
        return stored(tile)

    parts = checked(kernel, TABLE, expected=TABLE[:, COLUMNS].reshape(shape)).count("name=deep")
    assert parts == transfers or (shape[0] == 6 and parts > transfers > 1)


def test_a_deep_gather_skips_whole_rows():
    def kernel(table, indices):
        tile = nl.zeros((4, 24), dtype=nl.float32, buffer=nl.sbuf)
        rows = table.ap([[96, 4], *DEEP], vector_offset=nl.load(indices))
        nisa.dma_copy(dst=tile, src=rows, oob_mode=nisa.oob_mode.skip)
        return stored(tile)

    expected = TABLE[[5, 0, 0, 7]][:, COLUMNS] * [[1], [0], [0], [1]]
    checked(kernel, TABLE, np.array([[5], [8], [-1], [7]], np.int32), expected=expected)


def test_a_row_that_is_partly_outside_is_skipped_whole():
    def kernel(table, start):
        tile = nl.zeros((3, 12), dtype=nl.float32, buffer=nl.sbuf)
        rows = table.ap([[96, 3], [50, 2], [11, 3], [1, 2]], offset=60, scalar_offset=nl.load(start))
        nisa.dma_copy(dst=tile, src=rows, oob_mode=nisa.oob_mode.skip)
        return stored(tile)

    expected = np.zeros((3, 12))
    expected[0] = 6 * 96 + 60 + np.add.outer(np.add.outer([0, 50], [0, 11, 22]), [0, 1]).ravel()
    checked(kernel, TABLE, np.array([[6]], np.int32), expected=expected)


def test_repeated_indices_add_up():
    def kernel(table, indices, rows):
        out = stored(nl.load(table))
        scattered = out.ap([[96, 5], *DEEP], vector_offset=nl.load(indices))
        nisa.dma_copy(dst=scattered, src=nl.load(rows), dst_rmw_op=nl.add, dge_mode=nisa.dge_mode.none)
        return out

    indices, rows = np.array([[2], [7], [2], [0], [2]], np.int32), TABLE[:5, :24].copy()
    expected = TABLE.copy()
    np.add.at(expected, (indices, COLUMNS), rows)
    checked(kernel, TABLE, indices, rows, expected=expected)


def test_more_elements_than_a_count_holds():
    def kernel(data):
        tile = nl.load(data)
        nisa.tensor_scalar(dst=tile[:, 1:], data=tile[:, :-1], op0=nl.add, operand0=1.0)
        return stored(tile)

    data = np.random.default_rng(0).integers(-100, 100, (2, 70001), np.int8)
    checked(kernel, data, expected=np.hstack([data[:, :1], data[:, :-1] + 1]))


def test_a_step_beyond_int16_in_a_reduction_and_a_matmul():
    def kernel(data):
        tile = nl.load(data)
        wide = tile.ap([[40004, 4], [40000, 2], [1, 4]])
        product = nl.ndarray((4, 8), dtype=nl.float32, buffer=nl.psum)
        nisa.nc_matmul(dst=product, stationary=tile[:, 4:8], moving=wide)
        total = nl.ndarray((4, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.tensor_reduce(dst=total, op=nl.add, data=wide, axis=(1, 2))
        nisa.tensor_scalar(dst=wide, data=product, op0=nl.add, operand0=total)
        return stored(tile)

    data = np.random.default_rng(0).integers(-9, 9, (4, 40004)).astype(np.float32)
    expected, columns = data.copy(), np.r_[0:4, 40000:40004]
    expected[:, columns] = data[:, 4:8].T @ data[:, columns] + data[:, columns].sum(1, keepdims=True)
    checked(kernel, data, expected=expected)
