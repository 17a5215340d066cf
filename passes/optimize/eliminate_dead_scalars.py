"""Dead code elimination for scalars and virtual registers."""

from __future__ import annotations

from xdsl.ir import Block, Operation

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, discard, ops_of, set_ops
from nki_compiler.passes.analysis.scalars import VALUE_OPS, engines_needing
from nki_compiler.passes.optimize.base import ScalarPass


class EliminateDeadScalarsPass(ScalarPass):
    """Drop the scalars and virtual registers that no engine needs.

        %a = nki.scalar_load(src = %t ..)           %a = nki.scalar_load(src = %t ..)
        %b = nki.mul %a, %a                   ->    %c = nki.floordiv %a, %a
        %c = nki.floordiv %a, %a

    A division that may be by zero stays, and so does a load that the kernel names or orders. Unlike xDSL's
    `dce`, this pass also drops a register that is written but never read, and it leaves unused tiles alone.
    """

    name = "eliminate-dead-scalars"

    def run_on_block(self, block: Block) -> None:
        ops = all_ops_of(block)
        needed = engines_needing(ops)

        def is_dead(op: Operation) -> bool:
            if type(op) is nki.RegisterMoveOp:
                return op.register not in needed
            return type(op) in VALUE_OPS and op.results[0] not in needed

        dead = dict.fromkeys(filter(is_dead, ops))
        if not dead:
            return
        for body in (block, *(op.block for op in ops if nki.is_loop(op))):
            set_ops(body, [op for op in ops_of(body) if op not in dead])
        for op in dead:
            discard(op)
