"""Operand memory pressure: the instructions whose operand tiles do not all fit in SBUF at once.

Two tiles of at most 64 rows can be stacked, one in each half of the partitions, so that they share their addresses.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import permutations
from typing import NamedTuple

from xdsl.ir import Operation

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.dialects.traits import PartitionRelocatable
from nki_compiler.passes.analysis.liveness import SBUF_ALIGNMENT, Lifetime, Liveness
from nki_compiler.target.devices import PARTITIONS

HALF_PARTITIONS = PARTITIONS // 2

_MAX_OPERANDS = 18


class Overflow(NamedTuple):
    """An instruction whose operands do not fit, even with stacking."""

    op: nki.Instruction
    tiles: list[Lifetime]
    needed: int
    """The bytes of each partition that the tiles need."""


@dataclass
class OperandPressure:
    """The tiles to stack, and the instructions that still do not fit."""

    stacked: dict[Lifetime, Lifetime] = field(default_factory=dict)
    """Maps each tile that moves to the upper half of the partitions to the tile below it."""
    overflows: list[Overflow] = field(default_factory=list)
    _stacked_sizes: dict[Lifetime, int] = field(default_factory=dict)
    """The size of each stacked pair, keyed by both its tiles."""

    def bytes_of(self, tiles: list[Lifetime]) -> int:
        """The bytes of each partition that these tiles need, with each stacked pair counted once."""
        sizes = {self.stacked.get(life, life): self._stacked_sizes.get(life, life.size) for life in tiles}
        return sum(sizes.values())

    def stack_two_of(self, tiles: list[Lifetime]) -> bool:
        """Stack the pair of these tiles that saves the most bytes. Returns False if no pair can be stacked."""
        short = [
            life for life in tiles if life.buffer.partitions <= HALF_PARTITIONS and life not in self._stacked_sizes
        ]
        pairs = [(upper, lower) for upper, lower in permutations(short, 2) if upper.alloc.parent is lower.alloc.parent]
        for upper, lower in sorted(pairs, key=lambda pair: -min(life.size for life in pair)):
            if all(is_relocatable(use.operation) for use in upper.alloc.result.uses):
                self.stacked[upper] = lower
                self._stacked_sizes[upper] = self._stacked_sizes[lower] = max(upper.size, lower.size)
                return True
        return False


def may_overflow(sizes: Iterable[int], capacity: int) -> bool:
    """Whether one instruction could overflow with tiles of these sizes. This cheap test rules out most kernels."""
    return sum(sorted(sizes)[-_MAX_OPERANDS:]) > capacity


def may_overflow_sbuf(core: nki.CoreOp, capacity: int) -> bool:
    """`may_overflow` for all the SBUF tiles of a core, without a liveness analysis."""
    sizes = [tile.bytes + SBUF_ALIGNMENT for _, tile in nki.buffers_of(core.block) if tile.memory == "sbuf"]
    return may_overflow(sizes, capacity)


def operand_pressure_of(liveness: Liveness, capacity: int) -> OperandPressure:
    """Analyse a core. Pinned tiles, and tiles that are too large on their own, are left to other checks."""
    tiles = [life for life in liveness.in_memory("sbuf") if life.size <= capacity and not life.pinned]
    pressure = OperandPressure()
    if not may_overflow((life.size for life in tiles), capacity):
        return pressure
    by_value = {id(life.alloc.results[0]): life for life in tiles}
    candidates = []
    for op in liveness.ops:
        used = list({by_value[id(value)]: None for value in operands_of(op) if id(value) in by_value})
        if sum(life.size for life in used) > capacity and nki.is_instruction(op):
            candidates.append((op, used))
            while pressure.bytes_of(used) > capacity and pressure.stack_two_of(used):
                pass
    pressure.overflows = [
        Overflow(op, used, needed) for op, used in candidates if (needed := pressure.bytes_of(used)) > capacity
    ]
    return pressure


def is_relocatable(op: Operation) -> bool:
    """Whether an op's operands may move to other partitions.

    They may not if it uses an accumulator, which belongs to one partition, or a run-time offset, which may cross them.
    """
    if not (nki.is_instruction(op) and op.has_trait(PartitionRelocatable) and op.form.is_static):
        return False
    return op.form.options.get("reduce_cmd", "idle") == "idle" and "reduce_res" not in op.form.roles
