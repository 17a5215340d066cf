"""What decides each `while_loop` of a core, so that a run can tell one that repeats for ever."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from nki_compiler.backends.machine.merged_core import LEADER, MergedCore
from nki_compiler.backends.memory import Space
from nki_compiler.backends.runtime.endless_loops import CycleDetector, Effect, backward_slice, contents_of, effects_of
from nki_compiler.backends.runtime.registers import Registers, positions_of
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Form


class Deciders(NamedTuple):
    branch: trn.Instruction
    """The leader's, at the end of a trip."""
    loop: int
    registers: Sequence[int]
    tensors: dict[int, trn.Tensor]
    """Those that last from one trip to the next, by their position in the table."""

    def watch(self, registers: Registers, space_of: Callable[[int], Space]) -> CycleDetector:
        def state() -> object:
            contents = [contents_of(tensor, space_of(number)) for number, tensor in self.tensors.items()]
            return [registers[position] for position in self.registers], contents

        return CycleDetector(self.branch.site, state)


def repeats_while(form: Form) -> bool:
    """Whether it is the branch that ends a trip of a `while_loop`."""
    return form.kind == "compare_branch" and form.options["condition"] == "ne"


def deciders_of(core: MergedCore, alone: bool) -> list[Deciders]:
    """For each loop that ends on a register, if all that decides it can be compared."""
    found = []
    for end, start in core.targets.items():
        form = core.forms[end]
        if start < end and form.engine == LEADER and repeats_while(form):
            body = core.ops[start : end + 1]
            branches = [op for op in body if type(op) is trn.CompareBranchOp and op.form.engine == LEADER]
            conditions = [key for op in branches for key in _register_keys(op, op.placement.registers)]
            keys = backward_slice(conditions, (effect for op in body for effect in _effects(op, core.tensors, alone)))
            if keys is not None:
                loop = [op.form.options["number"] for op in body if type(op) is trn.BarrierOp][-1] // 2
                tensors = {key: core.tensors[key] for key in keys if isinstance(key, int)}
                lasting = {number: tensor for number, tensor in tensors.items() if _outlives_trip(tensor, loop)}
                found.append(
                    Deciders(body[-1], loop, [key.position for key in keys if isinstance(key, _Held)], lasting)
                )
    return found


class _Held(NamedTuple):
    """The key of a register. That of a tensor is its number."""

    position: int


def _register_keys(op: trn.Instruction, registers: Sequence[trn.Register]) -> list[Hashable]:
    return [_Held(position) for register in registers for position in positions_of(op, register)]


def _effects(op: trn.Instruction, table: Sequence[trn.Tensor], alone: bool) -> list[Effect]:
    _, numbers, registers = op.placement
    scalars = Effect(_register_keys(op, registers[: op.DEFINES]), _register_keys(op, registers[op.DEFINES :]))
    return effects_of(op.form, numbers, [table[number] for number in numbers], scalars, alone)


def _outlives_trip(tensor: trn.Tensor, loop: int) -> bool:
    """Inner loops have higher numbers."""
    return tensor.loop is None or tensor.loop < loop or tensor.role == "pinned" or not tensor.buffer.on_chip
