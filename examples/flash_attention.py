"""Flash attention for one head, on trn2 or later. On two cores, each takes every other tile of 128 queries."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


def sbuf(*shape, dtype=nl.float32):
    return nl.ndarray(shape, dtype=dtype, buffer=nl.sbuf)


@nki.jit
def flash_attention(q_t, k_t, v, block=512):
    """q_t: (head, queries), k_t: (head, keys), v: (keys, head). 128 divides queries, and block divides keys."""
    head, queries = q_t.shape
    out = nl.ndarray((queries, head), dtype=v.dtype, buffer=nl.shared_hbm)
    keys = [nl.load(k_t[:, at : at + block]) for at in range(0, v.shape[0], block)]
    by_tile = v.reshape((len(keys), block // 128, 128, head)).permute((0, 2, 1, 3))
    values = [nl.load(by_tile[index]) for index in range(len(keys))]
    for top in range(128 * nl.program_id(0), queries, 128 * nl.num_programs(0)):
        query = nl.multiply(nl.load(q_t[:, top : top + 128]), head**-0.5)
        state = nl.full((128, 1), 1e30, nl.float32), nl.zeros((128, 1), nl.float32), nl.zeros((128, head), nl.float32)
        for key, value in zip(keys, values):
            state = attend(query, key, value, *state)
        _, total, weighted = state
        nl.store(out[top : top + 128], nl.multiply(weighted, nl.reciprocal(total), dtype=v.dtype))
    return out


def attend(query, key, value, old_shift, old_total, old_weighted):
    """Fold one block of keys into the running state: minus the largest score, the sum of powers, the weighted sum."""
    block, head = key.shape[1], query.shape[0]
    scores = nl.ndarray((128, block), dtype=nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=scores, stationary=query, moving=key)
    shift, decay, total = sbuf(128, 1), sbuf(128, 1), sbuf(128, 1)
    nisa.tensor_reduce(dst=shift, op=nl.maximum, data=scores, axis=1, negate=True)
    nisa.tensor_tensor(dst=shift, data1=shift, data2=old_shift, op=nl.minimum)
    nisa.activation(dst=decay, op=nl.exp, data=old_shift, scale=-1.0, bias=shift)
    powers = sbuf(128, block, dtype=value.dtype)
    nisa.activation_reduce(dst=powers, op=nl.exp, data=scores, bias=shift, reduce_op=nl.add, reduce_res=total)
    nisa.scalar_tensor_tensor(total, old_total, nl.multiply, decay, nl.add, total)

    flipped = nl.ndarray((128, block), dtype=value.dtype, buffer=nl.psum)
    for at in range(0, block, 128):
        nisa.nc_transpose(dst=flipped[:, at : at + 128], data=powers[:, at : at + 128])
    powers_t = nl.copy(flipped)
    product = nl.ndarray((128, head), dtype=nl.float32, buffer=nl.psum)
    for index, at in enumerate(range(0, block, 128)):
        nisa.nc_matmul(dst=product, stationary=powers_t[:, at : at + 128], moving=value[:, index])
    weighted = sbuf(128, head)
    nisa.scalar_tensor_tensor(weighted, old_weighted, nl.multiply, decay, nl.add, product)
    return shift, total, weighted


def reference(q_t, k_t, v, block=512):
    q_t, k_t, v = (array.astype(np.float32) for array in (q_t, k_t, v))
    scores = q_t.T @ k_t / np.sqrt(np.float32(len(q_t)))
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True) @ v


def inputs():
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal(shape, np.float32) for shape in [(64, 512), (64, 1024), (1024, 64)])


if __name__ == "__main__":
    print(nki.simulate(flash_attention[2])(*inputs()))
