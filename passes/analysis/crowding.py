"""Instructions whose own tiles do not fit side by side in SBUF, and the tiles that can stand on one another instead."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.liveness import Lifetime, Liveness
from nki_compiler.target.devices import PARTITIONS
from nki_compiler.target.forms import Form

HALF = PARTITIONS // 2

_MOST_OPERANDS = 18
_ROW_BY_ROW = frozenset({"dma_copy", "memset", "tensor_copy", "tensor_scalar", "tensor_reduce", "activation"})
"""Instructions that give the same result wherever each operand starts."""


@dataclass
class Crowding:
    stacked: dict[Lifetime, Lifetime] = field(default_factory=dict)
    """Each tile that moves to the upper half of the partitions, and the tile below it, whose bytes it shares."""
    _widths: dict[Lifetime, int] = field(default_factory=dict)
    """The bytes of each pair, by both its tiles."""
    overfull: list[tuple[Any, list[Lifetime], int]] = field(default_factory=list)
    """Each instruction that does not fit even so, its tiles, and the bytes of a partition that they need."""

    def bytes_of(self, tiles: list[Lifetime]) -> int:
        return sum({self.stacked.get(life, life): self._widths.get(life, life.size) for life in tiles}.values())

    def stack_two_of(self, tiles: list[Lifetime]) -> bool:
        """Choose the pair that saves the most. Gives whether there is one."""
        short = [life for life in tiles if life.buffer.partitions <= HALF and life not in self._widths]
        pairs = [pair for pair in permutations(short, 2) if pair[0].alloc.parent is pair[1].alloc.parent]
        for upper, lower in sorted(pairs, key=lambda pair: -min(pair[0].size, pair[1].size)):
            if all(_may_move(use.operation.properties.get("form")) for use in upper.alloc.results[0].uses):
                self.stacked[upper] = lower
                self._widths[upper] = self._widths[lower] = max(upper.size, lower.size)
                return True
        return False


def may_crowd(sizes: Iterable[int], capacity: int) -> bool:
    """A quick test that spares most kernels the walk over their instructions."""
    return sum(sorted(sizes)[-_MOST_OPERANDS:]) > capacity


def crowding_of(liveness: Liveness, capacity: int) -> Crowding:
    """Pinned tiles, and those that are too large alone, are left out: other rules judge them."""
    tiles = [life for life in liveness.in_memory("sbuf") if life.size <= capacity and not life.pinned]
    crowding = Crowding()
    if not may_crowd((life.size for life in tiles), capacity):
        return crowding
    by_value = {id(life.alloc.results[0]): life for life in tiles}
    crowded = []
    for op in liveness.ops:
        used = list({by_value[id(value)]: None for value in operands_of(op) if id(value) in by_value})
        if sum(life.size for life in used) > capacity:
            crowded.append((op, used))
            while crowding.bytes_of(used) > capacity and crowding.stack_two_of(used):
                pass
    crowding.overfull = [(op, used, needed) for op, used in crowded if (needed := crowding.bytes_of(used)) > capacity]
    return crowding


def _may_move(attribute: Any) -> bool:
    """An accumulator belongs to its partition, and a run-time offset may move along the partitions."""
    form: Form | None = None if attribute is None else attribute.data
    if form is None or form.kind not in _ROW_BY_ROW or not form.is_static:
        return False
    return form.options.get("reduce_cmd", "idle") == "idle" and "reduce_res" not in form.roles
