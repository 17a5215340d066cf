"""A matmul whose contraction is split over ranks. Each block's all-reduce overlaps the next block's matmuls."""

import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np

import nki_compiler


@nki.jit
def tensor_parallel_matmul(lhs_t, rhs, ranks=4, block=512):
    """The sum over all ranks of lhs_t.T @ rhs, on every rank.

    lhs_t: (K, M) and rhs: (K, N) are one rank's rows. 128 divides K and `block`, `block` divides M, and 512 divides N.
    """
    (depth, rows), columns = lhs_t.shape, rhs.shape[1]
    everyone = ncc.ReplicaGroup([range(ranks)])
    out = nl.ndarray((rows, columns), dtype=lhs_t.dtype, buffer=nl.shared_hbm)
    right = [nl.load(rhs[k : k + 128]) for k in range(0, depth, 128)]
    for first in range(0, rows, block):
        # A collective cannot use the kernel's arguments or results. Each block has its own tensor, so none waits.
        partial = nl.ndarray((block, columns), dtype=out.dtype, buffer=nl.private_hbm)
        left = [nl.load(lhs_t[k : k + 128, first : first + block]) for k in range(0, depth, 128)]
        for m in range(0, block, 128):
            result = nl.ndarray((128, columns), dtype=out.dtype, buffer=nl.sbuf)
            for n in range(0, columns, 512):
                total = nl.ndarray((128, 512), dtype=nl.float32, buffer=nl.psum)
                for stationary, moving in zip(left, right):
                    nisa.nc_matmul(dst=total, stationary=stationary[:, m : m + 128], moving=moving[:, n : n + 512])
                nisa.tensor_copy(dst=result[:, n : n + 512], src=total)
            nisa.dma_copy(dst=partial[m : m + 128], src=result)
        ncc.all_reduce([partial], [partial], everyone, nl.add)
        nisa.dma_copy(dst=out[first : first + block], src=partial)
    return out


def reference(lhs_t, rhs, ranks=4, block=512):
    """The arguments and the result have a first axis for the rank."""
    total = np.sum(lhs_t.astype(np.float32).transpose(0, 2, 1) @ rhs.astype(np.float32), axis=0)
    return np.stack([total] * ranks)


def inputs():
    rng = np.random.default_rng(0)
    return rng.standard_normal((4, 128, 1024), np.float32), rng.standard_normal((4, 128, 512), np.float32)


if __name__ == "__main__":
    shards = list(zip(*inputs()))
    print(nki_compiler.compile(tensor_parallel_matmul, *shards[0]).run_ranks(shards)[0])
