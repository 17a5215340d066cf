"""Common subexpression elimination for scalars."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterable

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import Commutative

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, discard, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import ARITHMETIC_OPS, VALUE_OPS
from nki_compiler.passes.optimize.base import ScalarPass, storage_read, storage_written


class EliminateCommonScalarsPass(ScalarPass):
    """Compute a scalar once.

        %a = nki.mul %x, %y                %a = nki.mul %x, %y
        %b = nki.mul %y, %x          ->    %c = nki.add %a, %a
        %c = nki.add %a, %b

    Two loads of one element of SBUF are the same unless something between them writes its tile. Ops are compared
    as xDSL's `cse` compares them. That pass gives up at a write to any tile, keeps equal divisions, and does not
    commute operands, and each of those would cost register instructions here.
    """

    name = "eliminate-common-scalars"

    def run_on_block(self, block: Block) -> None:
        _ValueNumbering().visit(block, ChainMap())


class _ValueNumbering:
    def __init__(self) -> None:
        from xdsl.transforms.common_subexpression_elimination import OperationInfo  # slow to import

        self._cse_key = OperationInfo
        self.versions: dict[Hashable, int] = {}
        """For each alias class that has been read, the number of writes to it since."""

    def visit(self, block: Block, known: ChainMap[Hashable, SSAValue]) -> None:
        output = []
        for op in ops_of(block):
            if nki.is_loop(op):
                written = storage_written(all_ops_of(op.block))
                self._invalidate(written)  # The previous trip may have written them.
                self.visit(op.block, known.new_child())
                self._invalidate(written)
            elif type(op) not in VALUE_OPS:
                if self.versions:
                    self._invalidate(storage_written([op]))
            elif (key := self._key(op)) is not None and known.setdefault(key, op.results[0]) is not op.results[0]:
                op.results[0].replace_all_uses_with(known[key])
                discard(op)
                continue
            output.append(op)
        set_ops(block, output)

    def _invalidate(self, written: Iterable[Hashable]) -> None:
        for storage in written:
            if storage in self.versions:
                self.versions[storage] += 1

    def _key(self, op: Operation) -> Hashable | None:
        """A key that is equal for ops which give the same value, or None if the op cannot be merged."""
        if op.has_trait(Commutative):
            return op.name, frozenset(operands_of(op))
        if type(op) in ARITHMETIC_OPS:
            return self._cse_key(op)
        storage = storage_read(op)
        if storage is None:
            return None
        address = (op.form, op.offsets) if nki.is_instruction(op) else None
        return tuple(operands_of(op)), address, self.versions.setdefault(storage, 0)
