"""Tile renaming, which removes false dependences as register renaming does."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.dataflow import Dataflow, Use
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import is_dense
from nki_compiler.passes.optimize.relocation import in_tile, new_tile, relocated
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
class RenameTilesPass(PatternPass):
    """Give a new tile to data that overwrites a tile's earlier contents, so that it need not wait for their readers.

        nki.dma_copy(dst = %t .., src = %x ..)                nki.dma_copy(dst = %t .., src = %x ..)
        nki.dma_copy(dst = %y .., src = %t ..)          ->    nki.dma_copy(dst = %y .., src = %t ..)
        nki.dma_copy(dst = %t .., src = %z ..)                nki.dma_copy(dst = %t_1 .., src = %z ..)

    The allocator rotates the new tiles through the free part of SBUF, which is multiple buffering.
    """

    name = "rename-tiles"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (RenameReusedTile,)


class RenameReusedTile(TensorPattern):
    ROOTS = (nki.ComputeInstruction, nki.DmaCopyOp, nki.DmaTransposeOp)

    def __init__(self, flow: Dataflow, device: Device) -> None:
        super().__init__(flow, device)
        self.written: set[Hashable] = set()
        """The places in tiles that have been written so far, each as its block, its buffer and its offset."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        form = op.form
        if form.roles[:1] != ("dst",) or form["dst"].memory != "sbuf":
            return
        place = op.parent, op.buffers[0], op.offsets[0]
        if place not in self.written:
            self.written.add(place)
        elif op.buffers[0] not in op.buffers[1:] and give_own_tile(self, self.flow.use(op, "dst"), rewriter):
            self.record(op, "wrote to a new tile in place of one that is still in use")


def give_own_tile(pattern: TensorPattern, write: Use, rewriter: PatternRewriter) -> nki.AllocOp | None:
    """Move the data of a write to a new tile, which is allocated just before it. Returns None if it cannot."""
    if not is_dense(write.footprint.access) or not (readers := pattern.flow.readers(write)):
        return None
    tile = rewriter.insert(new_tile(write.operand), InsertPoint.before(write.op))
    pairs = relocated([write, *readers], write.operand, in_tile(tile, write.operand), pattern.device)
    if pattern.replace_all(rewriter, pairs):
        return tile
    rewriter.erase(tile)
    return None
