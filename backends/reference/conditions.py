"""Computes the backward slice of an `nki.while` condition, so that a run can detect an endless loop."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Operation, SSAValue

from nki_compiler.backends.runtime.endless_loops import Effect, backward_slice, effects_of
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.dialects.trn import Tensor


def condition_slice(loop: nki.WhileOp, tensors: Mapping[SSAValue, Tensor], single_core: bool) -> list[SSAValue] | None:
    """The scalars, registers and buffers that the condition depends on and that are carried between trips.

    Returns None if the condition also depends on other state, such as the other core or an accumulator.
    """
    body = all_ops_of(loop.block)
    conditions = [value for op in (loop, *body) if op.regions for value in operands_of(op)]
    keys = backward_slice(conditions, (effect for op in body for effect in _effects(op, tensors, single_core)))
    if keys is None:
        return None
    loop_local = {op.results[0] for op in body if type(op) is nki.AllocOp}
    loop_local = {value for value in loop_local if tensors[value].buffer.on_chip and tensors[value].role != "pinned"}
    return [key for key in keys if isinstance(key, SSAValue) and key not in loop_local]


def _effects(op: Operation, tensors: Mapping[SSAValue, Tensor], single_core: bool) -> list[Effect]:
    operands = operands_of(op)
    if not nki.is_instruction(op):
        return [Effect(operands[:1] if type(op) is nki.RegisterMoveOp else op.results, operands)]
    buffers, scalars = op.buffers, Effect(op.results, operands[len(op.form.roles) :])
    return effects_of(op.form, buffers, [tensors[buffer] for buffer in buffers], scalars, single_core)
