"""lhs_t.T @ rhs on `nl.blocks`: a block of tiles moves in one DMA, and its tiles feed the Tensor engine."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


def load_block(block):
    """The tiles of an HBM block, in SBUF."""
    copy = nl.empty_like(block, buffer=nl.sbuf)
    nisa.dma_copy(dst=copy.data, src=block.data)
    return nl.tiles(copy)


@nki.jit
def blocked_matmul(lhs_t, rhs, block_m=2, block_n=2):
    """lhs_t: (K, M) and rhs: (K, N), in tiles of 128 and 512 columns. block_m and block_n count tiles."""
    steps = lhs_t.shape[0] // 128
    out = nl.ndarray((lhs_t.shape[1], rhs.shape[1]), dtype=nl.float32, buffer=nl.shared_hbm)
    lefts = nl.blocks(lhs_t, tile_shape=(128, 128), block_shape=(steps, block_m))
    rights = nl.blocks(rhs, tile_shape=(128, 512), block_shape=(steps, block_n))
    results = nl.blocks(out, tile_shape=(128, 512), block_shape=(block_m, block_n))
    for j in range(results.shape[1]):
        right = load_block(rights[0, j])
        for i in range(results.shape[0]):
            left = load_block(lefts[0, i])
            result = nl.tiles(nl.empty_like(results[i, j], buffer=nl.sbuf))
            for m, n in np.ndindex(result.shape):
                total = nl.ndarray(result[m, n].element_shape, dtype=nl.float32, buffer=nl.psum)
                for k in range(steps):
                    nisa.nc_matmul(dst=total, stationary=left[k, m].data, moving=right[k, n].data)
                nisa.tensor_copy(dst=result[m, n].data, src=total)
            nisa.dma_copy(dst=results[i, j].data, src=result.data)
    return out


def reference(lhs_t, rhs, block_m=2, block_n=2):
    return lhs_t.T.astype(np.float32) @ rhs.astype(np.float32)


def inputs():
    rng = np.random.default_rng(0)
    return rng.standard_normal((256, 384), np.float32), rng.standard_normal((256, 1536), np.float32)


if __name__ == "__main__":
    print(nki.simulate(blocked_matmul)(*inputs()))
