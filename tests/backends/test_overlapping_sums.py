"""`dst_rmw_op` into a pattern that visits an element more than once adds every term."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, run, stored

from nki_compiler import DeviceError


def offsets(pattern):
    return sum(np.ix_(*(np.arange(count) * step for step, count in pattern)))


def terms(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    "pattern",
    [
        [[4, 4], [1, 8]],
        [[0, 4], [1, 8]],
        [[16, 2], [1, 3], [2, 4]],
        [[3, 2], [2, 3]],
        [[1, 2], [2, 2], [1, 2], [5, 2], [3, 2]],
    ],
)
@pytest.mark.parametrize("shift", [None, 1])
def test_in_hbm(pattern, shift):
    def kernel(x, start):
        out = stored(nl.ones((6, 8), nl.float32))
        offset = {} if shift is None else {"scalar_offset": nisa.scalar_load(nl.load(start))}
        nisa.dma_copy(out.ap(pattern, **offset), nl.load(x), dst_rmw_op=nl.add)
        return out

    x, expected = terms(*(count for _, count in pattern)), np.ones(48, np.float32)
    np.add.at(expected, offsets(pattern) + 8 * (shift or 0), x)
    np.testing.assert_array_equal(run(kernel, x.reshape(len(x), -1), np.int32([[1]])).ravel(), expected)


def test_in_sbuf():
    def kernel(x):
        total = nl.zeros((2, 4), nl.float32)
        nisa.dma_copy(total.ap([[4, 2], [0, 3], [1, 4]]), x, dst_rmw_op=nl.add)
        return stored(total)

    np.testing.assert_array_equal(run(kernel, terms(2, 3, 4)), terms(2, 3, 4).sum(axis=1))


def test_within_and_between_scattered_rows():
    def kernel(x, indices):
        out = stored(nl.zeros((4, 4), nl.float32))
        rows = out.ap([[4, 3], [1, 2], [1, 3]], vector_offset=nl.load(indices))
        nisa.dma_copy(rows, nl.load(x), dst_rmw_op=nl.add, dge_mode=nisa.dge_mode.none)
        return out

    indices, expected = np.uint32([[2], [0], [2]]), np.zeros(16, np.float32)
    np.add.at(expected, 4 * indices[:, :, None] + offsets([[1, 2], [1, 3]]), terms(3, 2, 3))
    np.testing.assert_array_equal(run(kernel, terms(3, 2, 3), indices).ravel(), expected)


def test_an_unwritten_term_taints_the_sum():
    def kernel(x):
        partial = nl.ndarray((1, 2), nl.float32)
        nisa.memset(partial[:, 1:], 1.0)
        nisa.dma_copy(x.ap([[1, 1], [0, 2]]), partial, dst_rmw_op=nl.add)

    with pytest.raises(DeviceError, match="unwritten"):
        compiled(kernel, terms(1, 1)).run(terms(1, 1), sanitize=True)
