"""alpha * x + y, streamed through SBUF. It is bound by DMA bandwidth."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def scale_add(x, y, alpha=2.0, tile_width=2048):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    xs, ys, outs = (nl.tiles(tensor, tile_shape=(128, tile_width)) for tensor in (x, y, out))
    for at in np.ndindex(xs.shape):
        left, right = nl.load(xs[at].data), nl.load(ys[at].data)
        nisa.scalar_tensor_tensor(dst=left, data=left, op0=nl.multiply, operand0=alpha, op1=nl.add, operand1=right)
        nisa.dma_copy(dst=outs[at].data, src=left)
    return out


def reference(x, y, alpha=2.0, tile_width=2048):
    return alpha * x + y


def inputs():
    return tuple(np.random.default_rng(0).standard_normal((2, 300, 2500), np.float32))


if __name__ == "__main__":
    print(nki.simulate(scale_add)(*inputs()))
