"""Loop-invariant code motion for scalars. xDSL's `licm` handles `scf.for` only, and moves no loads."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import Block, Operation
from xdsl.traits import is_side_effect_free, is_speculatable

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import VALUE_OPS
from nki_compiler.passes.optimize.base import ScalarPass, storage_read, storage_written


class HoistScalarsPass(ScalarPass):
    """Move loop-invariant scalars in front of their loop.

        nki.for %i = %zero to %n step 1 {           %a = nki.mul %x, %x
          %a = nki.mul %x, %x                 ->    nki.for %i = %zero to %n step 1 {
          %b = nki.add %a, %i                         %b = nki.add %a, %i

    A load moves if the loop does not write its tile. The loop may have no trips, so an op that can fault stays.
    """

    name = "hoist-scalars"

    def run_on_block(self, block: Block) -> None:
        output = []
        for op in ops_of(block):
            if nki.is_loop(op):
                self.run_on_block(op.block)
                output += _take_invariants(op.block)
            output.append(op)
        set_ops(block, output)


def _take_invariants(body: Block) -> list[Operation]:
    written = storage_written(all_ops_of(body))
    varying: set[object] = set(body.args)
    kept, taken = [], []
    for op in ops_of(body):
        if type(op) in VALUE_OPS and varying.isdisjoint(operands_of(op)) and _can_move(op, written):
            taken.append(op)
        else:
            kept.append(op)
            varying.update(op.results)
    set_ops(body, kept)
    return taken


def _can_move(op: Operation, written: set[Hashable]) -> bool:
    if is_speculatable(op) and is_side_effect_free(op):
        return True
    storage = storage_read(op)
    return storage is not None and storage not in written and (not nki.is_instruction(op) or op.form.is_static)
