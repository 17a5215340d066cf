"""An embedding lookup, and the update of the table from its gradient."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def lookup(table, tokens):
    """table: (vocabulary, width). tokens: (count, 1). One DMA gathers up to 128 rows."""
    out = nl.ndarray((tokens.shape[0], table.shape[1]), dtype=table.dtype, buffer=nl.shared_hbm)
    for top in range(0, tokens.shape[0], 128):
        end = min(top + 128, tokens.shape[0])
        nl.store(out[top:end], nl.load(table.vector_select(0, nl.load(tokens[top:end]))))
    return out


@nki.jit
def update(table, tokens, gradient, rate=0.5):
    """table[token] -= rate * gradient, in place. A token may repeat, which takes dge_mode.none."""
    for top in range(0, tokens.shape[0], 128):
        end = min(top + 128, tokens.shape[0])
        step = nl.multiply(nl.load(gradient[top:end]), -rate)
        rows = table.vector_select(0, nl.load(tokens[top:end]))
        nisa.dma_copy(dst=rows, src=step, dst_rmw_op=nl.add, dge_mode=nisa.dge_mode.none)
    return table


def lookup_reference(table, tokens):
    return table[tokens[:, 0]]


def update_reference(table, tokens, gradient, rate=0.5):
    updated = table.copy()
    np.add.at(updated, tokens[:, 0], -rate * gradient)
    return updated


def inputs():
    rng = np.random.default_rng(0)
    return rng.standard_normal((50, 64), np.float32), rng.integers(0, 50, (200, 1), np.uint32)


if __name__ == "__main__":
    table, tokens = inputs()
    rows = nki.simulate(lookup)(table, tokens)
    print(nki.simulate(update)(table, tokens, rows, rate=0.01))
