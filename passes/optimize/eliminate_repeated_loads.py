"""Redundant load elimination."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import OverwritesDestination
from nki_compiler.passes.analysis.dataflow import Dataflow
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import same_elements
from nki_compiler.passes.optimize.relocation import relocated
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
class EliminateRepeatedLoadsPass(PatternPass):
    """Erase a load of data that an earlier load has left in SBUF, and read the earlier tile in its place.

        nki.dma_copy(dst = %a .., src = %w ..)                nki.dma_copy(dst = %a .., src = %w ..)
        nki.dma_copy(dst = %b .., src = %w ..)          ->    nki.activation(.., data = %a ..)
        nki.activation(.., data = %b ..)

    The earlier tile then lives longer, so a load stays if SBUF has no room for that.
    """

    name = "eliminate-repeated-loads"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (ReuseEarlierLoad,)


class ReuseEarlierLoad(TensorPattern):
    ROOTS = (nki.DmaCopyOp, nki.DmaTransposeOp)

    def __init__(self, flow: Dataflow, device: Device) -> None:
        super().__init__(flow, device)
        self.loads: dict[Hashable, nki.Instruction] = {}
        """The latest load of each pattern and address in each block."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        dst, src = op.form["dst"], op.form["src"]
        if src.on_chip or not (dst.on_chip and dst.is_static and OverwritesDestination.holds_for(op.form)):
            return
        read = self.flow.use(op, "src")
        if read.footprint.terms is None:
            return
        key = op.parent, op.form, read.buffer, read.footprint
        earlier = self.loads.get(key)
        if earlier is not None and earlier.parent is not None and self._reuse(earlier, op, rewriter):
            self.record(op, "removed a repeated load")
            rewriter.erase(op)
        else:
            self.loads[key] = op

    def _reuse(self, earlier: nki.Instruction, op: nki.Instruction, rewriter: PatternRewriter) -> bool:
        flow = self.flow
        kept, write = flow.use(earlier, "dst"), flow.use(op, "dst")
        if not flow.can_move(flow.use(op, "src"), kept.position):
            return False
        if same_elements(kept.operand, write.operand):
            return flow.is_intact(kept, write.position)
        readers = flow.readers(write)
        if not readers:
            return readers is not None
        if not flow.is_intact(kept, readers[-1].position):
            return False
        if not self.pressure.extend(kept.buffer, readers[-1].position):
            return False
        return self.replace_all(rewriter, relocated(readers, write.operand, kept.operand, self.device))
