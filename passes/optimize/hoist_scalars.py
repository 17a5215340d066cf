"""Loop-invariant code motion."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, Operation

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import ARITHMETIC_OPS, VALUE_OPS, can_fault
from nki_compiler.passes.optimize.base import ScalarPass, storage_read, storage_written


@dataclass(frozen=True)
class HoistScalarsPass(ScalarPass):
    """Move before a loop the scalars that are the same in every trip.

        nki.for %i = %zero to %n step 1 {           %a = nki.mul %x, %x
          %a = nki.mul %x, %x                 ->    nki.for %i = %zero to %n step 1 {
          %b = nki.add %a, %i                         %b = nki.add %a, %i

    A load moves if the loop does not write its tile. The loop may have no trips, so what can fault stays inside.
    """

    name = "hoist-scalars"

    def run_on_block(self, block: Block) -> None:
        output = []
        for op in ops_of(block):
            if type(op) in nki.LOOP_OPS:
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


def _can_move(op: Any, written: set[Hashable]) -> bool:
    if type(op) in ARITHMETIC_OPS:
        return not can_fault(op)
    storage = storage_read(op)
    return storage is not None and storage not in written and ("form" not in op.properties or op.form.is_static)
