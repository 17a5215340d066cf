"""RMSNorm over the rows of a matrix: x / sqrt(mean(x * x) + epsilon) * weight."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def rmsnorm(x, weight, epsilon=1e-6):
    """x: (rows, width). weight: (1, width)."""
    count, width = x.shape
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    weights = nl.load(weight.broadcast(0, 128))  # a step of 0 in HBM repeats the row over the partitions
    for top in range(0, count, 128):
        rows = min(128, count - top)
        tile = nl.load(x[top : top + rows])
        squares = nl.ndarray(tile.shape, dtype=nl.float32, buffer=nl.sbuf)
        scale = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.activation_reduce(dst=squares, op=nl.square, data=tile, reduce_op=nl.add, reduce_res=scale)
        nisa.tensor_scalar(dst=scale, data=scale, op0=nl.multiply, operand0=1 / width, op1=nl.add, operand1=epsilon)
        nisa.activation(dst=scale, op=nl.rsqrt, data=scale)
        nisa.scalar_tensor_tensor(tile, tile, nl.multiply, scale, nl.multiply, weights[:rows])
        nisa.dma_copy(dst=out[top : top + rows], src=tile)
    return out


def reference(x, weight, epsilon=1e-6):
    return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + epsilon) * weight


def inputs():
    rng = np.random.default_rng(0)
    return rng.standard_normal((200, 768), np.float32), rng.standard_normal((1, 768), np.float32)


if __name__ == "__main__":
    print(nki.simulate(rmsnorm)(*inputs()))
