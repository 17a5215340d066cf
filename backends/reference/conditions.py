"""What decides an `nki.while`, so that a run can tell one that repeats for ever."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xdsl.ir import SSAValue

from nki_compiler.backends.runtime.endless_loops import Effect, backward_slice, effects_of
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.dialects.trn import Tensor


def deciders_of(loop: nki.WhileOp, tensors: Mapping[SSAValue, Tensor], alone: bool) -> list[SSAValue] | None:
    """The scalars, registers and buffers that decide it and last from trip to trip. None if that is not all."""
    body = all_ops_of(loop.block)
    conditions = [value for op in (loop, *body) if op.regions for value in operands_of(op)]
    keys = backward_slice(conditions, (effect for op in body for effect in _effects(op, tensors, alone)))
    if keys is None:
        return None
    new = {op.results[0] for op in body if type(op) is nki.AllocOp}
    new = {value for value in new if tensors[value].buffer.on_chip and tensors[value].role != "pinned"}
    return [key for key in keys if isinstance(key, SSAValue) and key not in new]


def _effects(op: Any, tensors: Mapping[SSAValue, Tensor], alone: bool) -> list[Effect]:
    operands = operands_of(op)
    if "form" not in op.properties:
        return [Effect(operands[:1] if type(op) is nki.RegisterMoveOp else op.results, operands)]
    buffers, scalars = op.buffers, Effect(op.results, operands[len(op.form.roles) :])
    return effects_of(op.form, buffers, [tensors[buffer] for buffer in buffers], scalars, alone)
