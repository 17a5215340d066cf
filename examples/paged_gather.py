"""Gather the pages of one sequence from a paged cache. The page numbers and their count are read at run time."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def paged_gather(cache, page_table, page_count):
    """cache: (pages, rows, width). page_table: (1, slots). Slots from page_count on come back as zeros."""
    _, rows, width = cache.shape
    slots = page_table.shape[1]
    out = nl.ndarray((slots, rows, width), dtype=cache.dtype, buffer=nl.shared_hbm)
    table = nl.load(page_table)
    used = nisa.scalar_load(nl.load(page_count))
    blank = nl.zeros((rows, width), dtype=cache.dtype, buffer=nl.sbuf)

    def copy_page(slot):
        number = nisa.scalar_load(table[:, nl.ds(slot, 1)])
        page = nl.ndarray((rows, width), dtype=cache.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=page, src=cache[number])
        nisa.dma_copy(dst=out[slot], src=page)

    nl.fori_loop(0, used, copy_page)
    nl.fori_loop(used, slots, lambda slot: nisa.dma_copy(dst=out[slot], src=blank))
    return out


def reference(cache, page_table, page_count):
    out = cache[page_table[0]]
    out[page_count[0, 0] :] = 0
    return out


def inputs():
    cache = np.arange(5 * 2 * 4, dtype=np.float32).reshape(5, 2, 4)
    return cache, np.array([[4, 1, 0]], np.int32), np.array([[2]], np.int32)


if __name__ == "__main__":
    print(nki.simulate(paged_gather)(*inputs()))
