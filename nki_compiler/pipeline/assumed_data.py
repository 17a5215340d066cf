"""Makes a kernel's time independent of its data, so that `-O2` can time it. The result is good for timing only."""

from __future__ import annotations

from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.analysis.affine import trips_of
from nki_compiler.passes.optimize.arithmetic import Arithmetic
from nki_compiler.passes.optimize.unroll_loops import expected_trips

_ASSUMED_COUNT = 8
"""The value of a step or a count that an access takes from a register."""


def assume_data(module: ModuleOp) -> None:
    """Give each loop with run-time bounds its expected number of trips, and each run-time shape a constant."""
    for op in all_ops_of(module.body.block):
        if nki.is_loop(op) and trips_of(op) is None:
            arithmetic = Arithmetic(Builder(InsertPoint.before(op)), op.site_attr)
            counted = nki.ForOp(arithmetic.value(0), arithmetic.value(expected_trips(op)), site=op.site_attr)
            arguments = [counted.variable] * len(op.block.args)
            Rewriter.inline_block(op.block, InsertPoint.at_end(counted.block), arguments)
            Rewriter.replace_op(op, counted)
        elif nki.is_instruction(op) and any(access.slots for access in op.form.accesses):
            count = Arithmetic(Builder(InsertPoint.before(op)), op.site_attr).value(_ASSUMED_COUNT)
            op.operands = [*op.buffers, *[count] * len(op.scalars)]
