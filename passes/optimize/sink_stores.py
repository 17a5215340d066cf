"""Reorders the loads and the stores of a tensor that is updated in place at run-time offsets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern, move
from nki_compiler.passes.optimize.predicates import is_plain_copy

_MAX_DISTANCE = 64
"""How many later accesses to the tensor a store may move past."""


@dataclass(frozen=True)
class SinkStoresPass(PatternPass):
    """Move a store below the later loads of its tensor that the affine analysis proves independent of it.

        x[%i] = a                 b = x[%i + 1]
        b = x[%i + 1]       ->    x[%i] = a

    The scheduler takes a run-time offset to cover its whole tensor, so a load cannot start before such a store ends.
    """

    name = "sink-stores"
    NEEDS_SCALARS = True

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (SinkStore,)


class SinkStore(TensorPattern):
    ROOTS = (nki.DmaCopyOp,)
    BACKWARD = True

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        if op.form["dst"].on_chip or op.form["dst"].is_static or not is_plain_copy(op):
            return
        flow, last_load = self.flow, None
        write, read = flow.use(op, "dst"), flow.use(op, "src")
        later = (use for use in flow.uses_of_buffer(write.buffer) or () if use.position > write.position)
        for use in islice(later, _MAX_DISTANCE):
            if use.op.parent is not op.parent or write.footprint.may_overlap(use.footprint):
                break
            if type(use.op) is nki.DmaCopyOp and use.op.form["dst"].on_chip and use.op.buffers[0] is not read.buffer:
                if not (flow.can_move(read, use.position) and flow.can_move(write, use.position)):
                    break
                last_load = use.op
        if last_load is not None:
            move(rewriter, op, InsertPoint.after(last_load))
            self.record(op, "moved this store below the loads that do not depend on it")
