"""A pass for nkic: merge DMAs that copy neighbouring columns. docs/writing-a-pass.md walks through it."""

from dataclasses import dataclass

import nki as nki_package
import nki.isa as nisa
import nki.language as nl

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of
from nki_compiler.passes.analysis.dependences import blocks_of
from nki_compiler.passes.base import NkiPass


@dataclass(frozen=True)
class MergeDmasPass(NkiPass):
    """Merge a dma_copy into the one right before it, if on both sides it starts where that one ends.

    dma_copy(tile[:, 0:8], x[:, 0:8]); dma_copy(tile[:, 8:16], x[:, 8:16])  ->  dma_copy(tile[:, 0:16], x[:, 0:16])
    """

    name = "merge-dmas"

    def run_on_core(self, core, device):
        for block in blocks_of(core):
            for op in ops_of(block):
                previous = op.prev_op
                if is_plain_load_or_store(previous) and is_plain_load_or_store(op) and continues(previous, op):
                    previous.form = previous.form.with_accesses(map(joined, previous.form.accesses, op.form.accesses))
                    block.erase_op(op)


def is_plain_load_or_store(op):
    """A static copy of whole runs of columns between HBM and SBUF, which no other instruction names."""
    if not isinstance(op, nki.DmaCopyOp) or not op.form.is_static:
        return False
    dst, src = op.form.accesses
    is_ordered = any(name in op.properties for name in ("label", "after", "follows"))
    is_columns = dst.shape == src.shape and all(len(side.dims) == 2 and side.dims[1][0] == 1 for side in (dst, src))
    return is_columns and dst.on_chip != src.on_chip and not is_ordered


def continues(first, second):
    if first.buffers != second.buffers or first.form.options != second.form.options:
        return False
    for left, start, right, end in zip(first.form.accesses, first.offsets, second.form.accesses, second.offsets):
        rows_stay_apart = left.on_chip or left.dims[0][0] >= left.shape[1] + right.shape[1]
        is_alike = left.replace(dims=right.dims) is right and left.dims[0] == right.dims[0]
        if not (is_alike and rows_stay_apart and start + left.shape[1] * left.dtype.size == end):
            return False
    return True


def joined(left, right):
    return left.replace(dims=(left.dims[0], (1, left.shape[1] + right.shape[1])))


@nki_package.jit
def negate_in_strips(x):
    """A kernel that gains from the pass: it loads its tile in strips of 16 columns."""
    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    for left in range(0, x.shape[1], 16):
        nisa.dma_copy(dst=tile[:, left : left + 16], src=x[:, left : left + 16])
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nl.store(out, nl.multiply(tile, -1.0))
    return out
