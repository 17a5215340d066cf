"""Dead code elimination for stores and computations."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import Gather
from nki_compiler.passes.analysis.dataflow import Dataflow, Use, is_fence
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form


@dataclass(frozen=True)
class EliminateDeadCodePass(PatternPass):
    """Erase each instruction whose results nothing reads, or which are overwritten first.

        nki.memset(dst = %t ..)
        nki.activation(dst = %unused .., data = %x ..)       ->    nki.dma_copy(dst = %t .., src = %x ..)
        nki.dma_copy(dst = %t .., src = %x ..)

    An instruction that can fault stays, and so does one whose hidden state a later instruction may use.
    """

    name = "eliminate-dead-code"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (EraseDeadInstruction,)


class EraseDeadInstruction(TensorPattern):
    ROOTS = (nki.ComputeInstruction, nki.DmaInstruction)
    BACKWARD = True

    def __init__(self, flow: Dataflow, device: Device) -> None:
        super().__init__(flow, device)
        self.can_erase = cache(self._only_writes_its_operands)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        if all(self._is_dead(use) for use in self.flow.uses_of(op) if use.writes) and self.can_erase(op.form):
            is_store = not op.form.accesses[op.form.written.index(True)].on_chip
            self.record(op, "removed a dead store" if is_store else f"removed a dead {op.kind()}")
            rewriter.erase(op)

    def _only_writes_its_operands(self, form: Form) -> bool:
        can_fault = Gather.of(form) or any(a.slots or (a.dynamic and a.dynamic.kind != "scalar") for a in form.accesses)
        if can_fault or is_fence(form) or not any(form.written):
            return False
        engine = engine_for(form, self.device)
        states = set(nki.INSTRUCTIONS[form.kind].signature().state(form.with_options(engine=engine)))
        return not states or (states == {f"{engine} accumulator"} and engine not in self.engines_carrying_sums)

    def _is_dead(self, write: Use) -> bool:
        if write.footprint.access.memory != "psum":
            return self.flow.is_dead(write)
        # Whether a matmul overwrites or adds depends on the earlier writes to its tile, even overwritten ones.
        uses = self.flow.uses_of_buffer(write.buffer)
        return uses is not None and uses[-1] is write and self.flow.is_dead(write)
