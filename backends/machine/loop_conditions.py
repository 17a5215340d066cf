"""Finds the registers and tensors that each `while_loop` condition of a `trn` core depends on.

A run compares them between trips to detect an endless loop; see `runtime.endless_loops`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Space
from nki_compiler.backends.runtime.endless_loops import CycleDetector, Effect, backward_slice, contents_of, effects_of
from nki_compiler.backends.runtime.registers import Registers, positions_of
from nki_compiler.dialects import trn


class ConditionSlice(NamedTuple):
    """The state that one loop's condition depends on."""

    back_edge: trn.CompareBranchOp
    loop: int
    """The number of the loop."""
    registers: Sequence[int]
    """Positions in the register file."""
    tensors: dict[int, trn.Tensor]
    """The tensors that carry values from one trip to the next, by their position in the core's table."""

    def detector(self, registers: Registers, space_of: Callable[[int], Space]) -> CycleDetector:
        """A cycle detector for one run. `space_of` gives the memory that holds a tensor."""

        def state() -> object:
            contents = [contents_of(tensor, space_of(number)) for number, tensor in self.tensors.items()]
            return [registers[position] for position in self.registers], contents

        return CycleDetector(self.back_edge.site, state)


def condition_slices(core: MergedCore, alone: bool) -> list[ConditionSlice]:
    """The slice of each `while_loop` whose state can be compared. `alone` says that there is no other core."""
    slices = []
    for loop in core.graph.loops:
        if not loop.is_while or loop.number is None:
            continue
        branches = [b.branch for b in core.graph.blocks if b.branch and loop.start <= b.start < loop.end]
        conditions = [key for op in branches for key in _register_keys(op, op.placement.registers)]
        effects = (effect for op in core.ops[loop.start : loop.end] for effect in _effects(op, core.tensors, alone))
        if (keys := backward_slice(conditions, effects)) is not None:
            registers = [key.position for key in keys if isinstance(key, _RegisterKey)]
            tensors = {key: core.tensors[key] for key in keys if isinstance(key, int)}
            carried = {number: tensor for number, tensor in tensors.items() if _outlives_trip(tensor, loop.number)}
            slices.append(ConditionSlice(loop.back_edge, loop.number, registers, carried))
    return slices


class _RegisterKey(NamedTuple):
    """The key of a register in an `Effect`. The key of a tensor is its position in the table, a plain int."""

    position: int


def _register_keys(op: trn.Instruction, registers: Sequence[trn.Register]) -> list[Hashable]:
    return [_RegisterKey(position) for register in registers for position in positions_of(op, register)]


def _effects(op: trn.Instruction, table: Sequence[trn.Tensor], alone: bool) -> list[Effect]:
    _, numbers, registers = op.placement
    scalars = Effect(_register_keys(op, registers[: op.DEFINES]), _register_keys(op, registers[op.DEFINES :]))
    return effects_of(op.form, numbers, [table[number] for number in numbers], scalars, alone)


def _outlives_trip(tensor: trn.Tensor, loop: int) -> bool:
    """Whether a tensor keeps its contents between trips of a loop. Loops around it have lower numbers."""
    return tensor.loop is None or tensor.loop < loop or tensor.role == "pinned" or not tensor.buffer.on_chip
