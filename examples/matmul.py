"""lhs_t.T @ rhs. All of rhs stays in SBUF, so each element of both inputs is loaded once."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def matmul(lhs_t, rhs, tile_n=512):
    """lhs_t: (K, M) and rhs: (K, N), where 128 divides K and M, and tile_n divides N."""
    depth, rows = lhs_t.shape
    columns, steps = rhs.shape[1], depth // 128
    out = nl.ndarray((rows, columns), dtype=lhs_t.dtype, buffer=nl.shared_hbm)
    by_step = lhs_t.reshape((steps, 128, rows)).permute((1, 0, 2))
    right = []
    for m in range(0, rows, 128):
        left = nl.load(by_step[:, :, m : m + 128])
        right = right or [nl.load(rhs[k : k + 128]) for k in range(0, depth, 128)]
        result = nl.ndarray((128, columns), dtype=out.dtype, buffer=nl.sbuf)
        for n in range(0, columns, tile_n):
            total = nl.ndarray((128, tile_n), dtype=nl.float32, buffer=nl.psum)
            for k in range(steps):
                nisa.nc_matmul(dst=total, stationary=left[:, k], moving=right[k][:, n : n + tile_n])
            nisa.tensor_copy(dst=result[:, n : n + tile_n], src=total)
        nisa.dma_copy(dst=out[m : m + 128], src=result)
    return out


def reference(lhs_t, rhs, tile_n=512):
    return lhs_t.T.astype(np.float32) @ rhs.astype(np.float32)


def inputs():
    rng = np.random.default_rng(0)
    return rng.standard_normal((256, 384), np.float32), rng.standard_normal((256, 1024), np.float32)


if __name__ == "__main__":
    print(nki.simulate(matmul)(*inputs()))
