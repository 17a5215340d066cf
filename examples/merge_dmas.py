"""A pass for nkic: merge DMAs that copy neighbouring columns. docs/writing-a-pass.md walks through it."""

from dataclasses import dataclass

import nki as nki_package
import nki.isa as nisa
import nki.language as nl
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.passes.base import NkiPass


class MergeAdjacentDmas(RewritePattern):
    """Replace two copies by one, if on both sides the second starts where the first ends.

    dma_copy(tile[:, 0:8], x[:, 0:8]); dma_copy(tile[:, 8:16], x[:, 8:16])  ->  dma_copy(tile[:, 0:16], x[:, 0:16])
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, second: nki.DmaCopyOp, rewriter: PatternRewriter):
        first = second.prev_op
        if not (is_plain_copy(first) and is_plain_copy(second) and first.form.options == second.form.options):
            return
        dst, src = joined(first.dst, second.dst), joined(first.src, second.src)
        if dst and src:
            rewriter.replace(second, nki.DmaCopyOp(dst=dst, src=src, site=first.site, **first.form.options))
            rewriter.erase(first)


@dataclass(frozen=True)
class MergeDmasPass(NkiPass):
    name = "merge-dmas"

    def run_on_core(self, core, device):
        PatternRewriteWalker(MergeAdjacentDmas()).rewrite_region(core.body)


def is_plain_copy(op):
    """Whether an op is a static copy of a range of columns between HBM and SBUF, with no ordering edges."""
    if not isinstance(op, nki.DmaCopyOp) or not op.form.is_static or op.has_ordering_edges:
        return False
    dst, src = op.dst.access, op.src.access
    is_columns = dst.shape == src.shape and all(len(side.dims) == 2 and side.dims[1][0] == 1 for side in (dst, src))
    return is_columns and dst.on_chip != src.on_chip


def joined(left, right):
    """One operand for two ranges of columns, or None if `right` does not start where `left` ends."""
    rows, columns = left.access.dims[0], left.access.shape[1] + right.access.shape[1]
    next_offset = left.offset + left.access.shape[1] * left.access.dtype.size
    expected = left.replace(offset=next_offset, access=left.access.replace(dims=(rows, right.access.dims[1])))
    rows_stay_apart = left.access.on_chip or rows[0] >= columns
    if right != expected or not rows_stay_apart:
        return None
    return left.replace(access=left.access.replace(dims=(rows, (1, columns))))


@nki_package.jit
def negate_in_strips(x):
    """A kernel that gains from the pass: it loads its tile in strips of 16 columns."""
    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    for left in range(0, x.shape[1], 16):
        nisa.dma_copy(dst=tile[:, left : left + 16], src=x[:, left : left + 16])
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nl.store(out, nl.multiply(tile, -1.0))
    return out
