"""Moves conversions from DMAs to the instructions next to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.dataflow import Use
from nki_compiler.passes.analysis.numerics import widens_exactly
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import is_dense, is_plain_copy
from nki_compiler.passes.optimize.relocation import in_tile, new_tile, relocated, sole_producer
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Access


@dataclass(frozen=True)
class NarrowTilesPass(PatternPass):
    """Hold a tile in the narrow dtype of its tensor in HBM, where a DMA converts it to or from float32.

        nki.dma_copy(dst = %t f32.., src = %x f16..)        ->    nki.dma_copy(dst = %t f16.., src = %x f16..)
        nki.activation(.., data = %t f32..)                       nki.activation(.., data = %t f16..)

    A converting DMA takes as long as its wider side. The engines make the same conversions at no cost.
    """

    name = "narrow-tiles"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return NarrowLoad, NarrowStore


class _Narrowing(TensorPattern):
    ROOTS = (nki.DmaCopyOp,)

    def narrow(self, op: nki.DmaCopyOp, role: str, dtype: DType, others: list[Use], rewriter: PatternRewriter) -> None:
        """Give the DMA's tile, at `role`, the dtype of the other side, and rewrite the tile's other uses."""
        wide = op.parameter(role)
        tile = new_tile(wide, dtype)
        pairs = relocated(others, wide, in_tile(tile, wide), self.device)
        if pairs is not None:
            rewriter.insert(tile, InsertPoint.before(op if role == "dst" else others[0].op))
            if self.replace_all(rewriter, [*pairs, (op, op.with_changes(**{role: in_tile(tile, wide)}))]):
                self.record(op, f"kept the tile in {dtype}, so that the DMA does not convert it")
            else:
                rewriter.erase(tile)


def _is_narrowable(op: nki.DmaCopyOp, tile: Access, tensor: Access) -> bool:
    return not tensor.on_chip and widens_exactly(tensor.dtype, tile.dtype) and is_plain_copy(op) and is_dense(tile)


class NarrowLoad(_Narrowing):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        src = op.form["src"]
        if _is_narrowable(op, op.form["dst"], src) and (readers := self.flow.readers(self.flow.use(op, "dst"))):
            self.narrow(op, "dst", src.dtype, readers, rewriter)


class NarrowStore(_Narrowing):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        dst = op.form["dst"]
        if _is_narrowable(op, op.form["src"], dst) and (write := sole_producer(self.flow, self.flow.use(op, "src"))):
            self.narrow(op, "src", dst.dtype, [write], rewriter)
