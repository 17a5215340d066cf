"""The kernel that the IR files beside it were printed from. It uses most of what their syntax can say."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def sample(x, order, count):
    """Core c gives (x[order] + 1 + the sum of the first `count` rows of x).T @ x, times 1 + the other core's number."""
    me = nl.program_id(0)
    out = nl.ndarray((2, 8, 8), dtype=nl.float32, buffer=nl.shared_hbm, name="out")
    rows = nl.ndarray((4, 8), dtype=nl.float32, buffer=nl.sbuf, address=(0, 4096))
    gather = nisa.dma_copy(rows, x.vector_select(0, nl.load(order)), name="gather")
    ones = nl.load(nl.shared_constant(np.ones((4, 8), np.float32)))
    nisa.tensor_tensor(rows, rows, ones, nl.add).depends_on(gather, kind=nisa.dependency.runtime)

    def add_row(row):
        repeated = x.ap([[0, 4], [1, 8]], scalar_offset=row)
        nisa.tensor_tensor(rows, rows, nl.load(repeated), nl.add)

    nl.fori_loop(0, nisa.scalar_load(nl.load(count)), add_row)
    mine, theirs = (nl.ndarray((8, 8), dtype=nl.float32, buffer=nl.sbuf) for _ in range(2))
    nisa.activation(mine, nl.copy, nl.matmul(rows, nl.load(x), transpose_x=True), scale=1.0 + me)
    nisa.sendrecv(mine, theirs, 1 - me, 1 - me, 0)
    nl.store(out[me], theirs)
    return out
