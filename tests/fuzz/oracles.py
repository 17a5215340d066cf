"""Statements whose results NumPy computes independently, since every backend shares the instructions' semantics.

Each writes an argument `got<n>`, which must end with the bits of `want<n>`. They stay outside loops, to run just once.
"""

import numpy as np

NUMBERS = ("float('nan')", "-float('nan')", "0.0", "-0.0", "float('inf')", "-float('inf')", "1", "1.0")


def _pair(w, start, wanted):
    """Add the arguments `got<n>` and `want<n>`, with a part for each core. Returns this core's part of the first."""
    got = w.argument("got", f"(array{w.counts['got'] + 1} := np.float32([{start}] * {w.lnc}))")
    w.argument("want", f"np.float32([{wanted}] * {w.lnc})")
    return got + ("[me]" if w.lnc > 1 else "[0]")


def overlapping_sum(w):
    """An accumulating DMA whose destination visits elements more than once. Small integers add up in any order."""
    pattern = [[w.between(0, 4), w.between(1, 4)] for _ in range(w.between(2, 4))]
    offsets = sum(np.ix_(*(np.arange(count) * step for step, count in pattern))).reshape(pattern[0][1], -1)
    terms = np.arange(1, offsets.size + 1).reshape(offsets.shape)
    total = np.ones(offsets.max() + 1, int)
    np.add.at(total, offsets, terms)
    got = _pair(w, [[1] * len(total)], [total.tolist()])
    source = w.argument("terms", f"np.float32({terms.tolist()})")
    w.call("dma_copy", dst=f"{got}.ap({pattern})", src=f"nl.load({source})", dst_rmw_op="nl.add")


def wrapping_offset(w):
    """A skipping DMA at an int64 offset whose bytes, modulo 2**64, would lie inside the tensor."""
    columns, row = w.pick(1, 4, 16), w.between(0, 2)
    index = w.pick(0, 2**62 // columns, -(2**62) // columns, -(2**63)) + row
    wanted = [[7 if number == index else 0] * columns for number in range(3)]
    got = _pair(w, [[0] * columns] * 3, wanted)
    offset = f"nisa.scalar_load({w.argument('wide', f'np.int64([[{index}]])')})"
    dst = f"{got}.ap([[{columns}, 1], [1, {columns}]], scalar_offset={offset})"
    w.call("dma_copy", dst=dst, src=f"nl.full((1, {columns}), 7, nl.float32)", oob_mode="nisa.oob_mode.skip")


def similar_constants(w):
    """Instructions that differ only in constants that compare or print alike."""
    values = [w.pick(*NUMBERS) for _ in range(4)]
    got = _pair(w, [[5]] * 4, f"[{', '.join(f'[{value}]' for value in values)}]")
    for row, value in enumerate(values):
        w.call("dma_copy", dst=f"{got}[{row}:{row + 1}]", src=f"nl.full((1, 1), {value}, nl.float32)")


def one_array_twice(w):
    """Writes to different rows of one array, through two arguments."""
    rows = w.random.sample(range(3), 2)
    got = _pair(w, [[0]] * 3, [[rows.index(row) + 1 if row in rows else 0] for row in range(3)])
    alias = w.argument("alias", f"array{w.counts['got']}") + got[got.index("[") :]
    for value, (name, row) in enumerate(zip((got, alias), rows), 1):
        w.call("dma_copy", dst=f"{name}[{row}:{row + 1}]", src=f"nl.full((1, 1), {value}, nl.float32)")


def oracle(w):
    if len(w.scopes) == 1:
        w.pick(overlapping_sum, wrapping_offset, similar_constants, one_array_twice)(w)


STATEMENTS = {oracle: 4}
