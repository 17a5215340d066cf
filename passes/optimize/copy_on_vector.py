"""Moves the rearranging of data within each partition from the DMA engines to the Vector engine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.dataflow import is_pinned
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import has_repeats, is_plain_copy
from nki_compiler.passes.optimize.relocation import new_tile
from nki_compiler.target.forms import Access

_MAX_SPREAD = 16
"""How many times as many elements a dense load may move as the strided load that it replaces."""
_MAX_ROW_BYTES = 16384


@dataclass(frozen=True)
class CopyOnVectorPass(PatternPass):
    """Replace a DMA within the same partitions of SBUF by `tensor_copy`, and a load with a short stride by a dense one.

        nki.dma_copy(dst = %t .., src = %x f16[0 | 384:128, 3:128])

    becomes

        nki.dma_copy(dst = %rows .., src = %x f16[0 | 384:128, 1:382])
        nki.tensor_copy(dst = %t .., src = %rows f16[p0 + 0 | 1:128, 3:128])

    A DMA needs a descriptor for each element of a strided row. The dense load stays between the first and the last
    element of each row, and is made only from a tensor that nothing writes.
    """

    name = "copy-on-vector"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return CopyBetweenTiles, LoadDenseRows


def _has_same_rows(op: nki.DmaCopyOp) -> bool:
    dst, src = op.form["dst"], op.form["src"]
    is_plain = dst.on_chip and op.form.is_static and is_plain_copy(op) and not has_repeats(dst)
    return is_plain and dst.partitions == src.partitions and dst.dims[0][0] == 1


class CopyBetweenTiles(TensorPattern):
    ROOTS = (nki.DmaCopyOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        dst, src = op.form["dst"], op.form["src"]
        if not (src.on_chip and _has_same_rows(op) and (src.partition, src.dims[0]) == (dst.partition, dst.dims[0])):
            return
        if not any(map(is_pinned, op.buffers)):
            copy = nki.TensorCopyOp(dst=op.dst, src=op.src, site=op.site_attr).inherit_attributes(op)
            if self.replace_all(rewriter, [(op, copy)]):
                self.record(copy, "replaced this DMA by a tensor_copy")


class LoadDenseRows(TensorPattern):
    ROOTS = (nki.DmaCopyOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        access = op.form["src"]
        if access.memory != "shared_hbm" or not access.free_dims or access.free_dims[-1][0] <= 1:
            return
        columns = 1 + sum(step * (count - 1) for step, count in access.free_dims)
        if columns > min(_MAX_SPREAD * access.free_size, _MAX_ROW_BYTES // access.dtype.size):
            return
        if not _has_same_rows(op) or op.dst.access.partition or any(step < 0 for step, _ in access.dims):
            return
        if self.flow.is_volatile(op.src.buffer):
            return
        tile = new_tile(op.dst, access.dtype, columns)
        rows = op.src.replace(access=access.replace(dims=(access.dims[0], (1, columns))))
        load = op.with_changes(dst=tile.result, src=rows)
        strided = Access.of("sbuf", access.dtype, ((1, access.partitions), *access.dims[1:]))
        copy = nki.TensorCopyOp(dst=op.dst, src=nki.TensorOperand(tile.result, strided), site=op.site_attr)
        if self.is_legal(load) and self.is_legal(copy):
            self.record(op, "loaded whole rows, and picked their elements with a tensor_copy")
            rewriter.replace(op, [tile, load, copy])
        else:
            load.drop_all_references()
            copy.drop_all_references()
