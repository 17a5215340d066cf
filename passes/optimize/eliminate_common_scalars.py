"""Common subexpression elimination."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, discard, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import ARITHMETIC_OPS, VALUE_OPS
from nki_compiler.passes.optimize.base import ScalarPass, storage_read, storage_written


@dataclass(frozen=True)
class EliminateCommonScalarsPass(ScalarPass):
    """Compute a scalar once.

        %a = nki.mul %x, %y                %a = nki.mul %x, %y
        %b = nki.mul %y, %x          ->    %c = nki.add %a, %a
        %c = nki.add %a, %b

    Two loads of one element of SBUF are the same unless something between them writes its tile.
    """

    name = "eliminate-common-scalars"

    def run_on_block(self, block: Block) -> None:
        _Numbering().visit(block, ChainMap())


class _Numbering:
    def __init__(self) -> None:
        self.versions: dict[Hashable, int] = {}
        """For each storage that has been read, how often it may have changed since."""

    def visit(self, block: Block, known: ChainMap[Hashable, SSAValue]) -> None:
        output = []
        for op in ops_of(block):
            if type(op) in nki.LOOP_OPS:
                written = storage_written(all_ops_of(op.block))
                self._change(written)  # by the trip before
                self.visit(op.block, known.new_child())
                self._change(written)
            elif type(op) not in VALUE_OPS:
                if self.versions:
                    self._change(storage_written([op]))
            elif (key := self._key(op)) is not None and known.setdefault(key, op.results[0]) is not op.results[0]:
                op.results[0].replace_all_uses_with(known[key])
                discard(op)
                continue
            output.append(op)
        set_ops(block, output)

    def _change(self, written: Iterable[Hashable]) -> None:
        for storage in written:
            if storage in self.versions:
                self.versions[storage] += 1

    def _key(self, op: Any) -> Hashable | None:
        """What two ops that give the same value have in common; None for one that is like no other."""
        kind, operands = type(op), tuple(operands_of(op))
        if kind in (nki.AddOp, nki.MulOp):
            return op.name, frozenset(operands)
        if kind in ARITHMETIC_OPS:
            return op.name, operands, nki.width_of(op.results[0]), op.get("value"), op.get("predicate")
        storage = storage_read(op)
        if storage is None:
            return None
        return operands, op.get("form"), op.get("offsets"), self.versions.setdefault(storage, 0)
