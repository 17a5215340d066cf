"""Spill SBUF tiles to HBM and reload them, so that the live tiles stay within a budget of bytes."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.base import BodyOp, LocatedOp
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.liveness import Liveness, peak, reserved_bytes


@dataclass(eq=False)
class _Tile:
    """A tile of the kernel. Each reload from HBM puts it in a new buffer."""

    alloc: nki.BufferOp
    size: int
    number: int
    slot: SSAValue | None = None
    """The tile's spill slot in HBM, once it has one."""


@dataclass
class Spiller:
    """Evicts the tile whose next use is furthest away. Tiles that the kernel pinned stay where they are."""

    spilled: list[nki.BufferOp] = field(default_factory=list)
    first_eviction: LocatedOp | None = None
    """The op that caused the first spill."""
    _tiles: dict[SSAValue, _Tile] = field(default_factory=dict)
    _slots: list[nki.AllocOp] = field(default_factory=list)

    def spill(self, core: nki.CoreOp, budget: int) -> None:
        self._tiles = {
            op.results[0]: _Tile(op, reserved_bytes(op.buffer), number)
            for number, op in enumerate(all_ops_of(core.block))
            if type(op) is nki.AllocOp and op.buffer.memory == "sbuf" and "pinned" not in op.properties
        }
        self._slots = []
        _BlockSpiller(self, core.block, budget, {}, set()).run()
        set_ops(core.block, [*self._slots, *ops_of(core.block)])

    def tiles_used_by(self, op: Operation) -> list[_Tile]:
        """The tiles that an op uses. For a loop, they are the outer tiles that its body uses."""
        inside = all_ops_of(op.regions[0].block) if op.regions else [op]
        used = {self._tiles[value]: None for inner in inside for value in operands_of(inner) if value in self._tiles}
        local = set(inside)
        return [tile for tile in used if tile.alloc not in local]

    def tile_of(self, value: SSAValue) -> _Tile | None:
        return self._tiles.get(value)

    def slot_of(self, tile: _Tile) -> SSAValue:
        if tile.slot is None:
            buffer = tile.alloc.buffer
            slot_type = nki.buffer_type("private_hbm", buffer.dtype, buffer.shape)
            slot = nki.AllocOp(slot_type, name=f"spill of {tile.alloc.display_name}", site=tile.alloc.site_attr)
            tile.slot = slot.result
            self._slots.append(slot)
            self.spilled.append(tile.alloc)
        return tile.slot


def _copy(dst: SSAValue, src: SSAValue, cause: LocatedOp) -> nki.Instruction:
    return nki.DmaCopyOp(dst=dst, src=src, dge_mode="none", engine="sync", site=cause.site_attr)


class _BlockSpiller:
    """Inserts the spills and reloads of one block."""

    def __init__(
        self, spiller: Spiller, block: Block, budget: int, kept: dict[_Tile, SSAValue], in_hbm: set[_Tile]
    ) -> None:
        """An outer tile is either `kept` in SBUF throughout the block, or `in_hbm` at its entry and its exit."""
        self.spiller, self.block, self.budget, self.kept, self.in_hbm = spiller, block, budget, kept, in_hbm
        self.resident: dict[_Tile, SSAValue] = {}
        self.resident_bytes = 0
        self.victims: list[tuple[int, int, _Tile]] = []
        """A heap of (minus the next use, number, tile), with stale entries for uses that are past."""
        self.saved = set(in_hbm)
        """The tiles that must be reloaded from HBM when they are not resident."""
        self.dirty: set[_Tile] = set()
        self.uses: dict[_Tile, list[int]] = {}
        """The positions of each tile's remaining uses, with the next one last."""
        self.out: list[Operation] = []

    def run(self) -> None:
        ops = cast("list[LocatedOp]", ops_of(self.block))
        needs = [[tile for tile in self.spiller.tiles_used_by(op) if tile not in self.kept] for op in ops]
        for position in reversed(range(len(ops))):
            for tile in needs[position]:
                self.uses.setdefault(tile, []).append(position)
        for op, tiles in zip(ops, needs):
            if nki.is_instruction(op):
                self._instruction(op, tiles)
            elif isinstance(op, BodyOp):
                self._loop(op, tiles)
            else:
                self.out.append(op)
            for tile in tiles:
                self._after_use(tile, op)
        set_ops(self.block, self.out)

    def _after_use(self, tile: _Tile, op: LocatedOp) -> None:
        uses = self.uses[tile]
        uses.pop()
        if tile not in self.resident:
            return
        if uses:
            heapq.heappush(self.victims, (-uses[-1], tile.number, tile))
            return
        if tile not in self.in_hbm:
            self.dirty.discard(tile)  # The tile is dead, so it need not be stored.
        self._evict(tile, op)

    def _instruction(self, op: nki.Instruction, tiles: list[_Tile]) -> None:
        self._make_resident(tiles, 0, op)
        self.out.append(op)
        for index, value in enumerate(operands_of(op)):
            if (tile := self.spiller.tile_of(value)) is not None:
                op.operands[index] = self.kept.get(tile) or self.resident[tile]
                if op.form.written[index]:
                    self.dirty.add(tile)

    def _loop(self, loop: BodyOp, tiles: list[_Tile]) -> None:
        inner = peak(life for life in Liveness(loop.block).in_memory("sbuf") if not life.pinned)[0]
        if inner + sum(tile.size for tile in tiles) <= self.budget:
            self._make_resident(tiles, inner, loop)
            self.dirty.update(tiles)
            in_hbm: set[_Tile] = set()
        else:
            for tile in list(self.resident):
                self._evict(tile, loop)
            in_hbm = set(tiles)
            self.saved |= in_hbm
        budget = self.budget - self.resident_bytes
        _BlockSpiller(self.spiller, loop.block, budget, self._kept_in(loop), in_hbm).run()
        self.out.append(loop)

    def _kept_in(self, loop: BodyOp) -> dict[_Tile, SSAValue]:
        places = ((tile, self.kept.get(tile) or self.resident.get(tile)) for tile in self.spiller.tiles_used_by(loop))
        return {tile: value for tile, value in places if value is not None}

    def _make_resident(self, tiles: list[_Tile], extra: int, op: LocatedOp) -> None:
        """Make these tiles resident, with `extra` bytes to spare if the budget allows."""
        missing = [tile for tile in tiles if tile not in self.resident]
        room, needed = self.budget - extra - sum(tile.size for tile in missing), set(tiles)
        while self.resident_bytes > room and self.victims:
            use, _, victim = heapq.heappop(self.victims)
            if victim in self.resident and victim not in needed and -use == self.uses[victim][-1]:
                self._evict(victim, op)
        for tile in missing:
            value: SSAValue = tile.alloc.results[0]
            if tile in self.saved:
                fresh = nki.AllocOp(tile.alloc.result.type, name=tile.alloc.display_name, site=tile.alloc.site_attr)
                value = fresh.result
                self.out += [fresh, _copy(value, self.spiller.slot_of(tile), op)]
            self.resident[tile] = value
            self.resident_bytes += tile.size

    def _evict(self, tile: _Tile, op: LocatedOp) -> None:
        value = self.resident.pop(tile)
        self.resident_bytes -= tile.size
        if tile in self.dirty:
            self.spiller.first_eviction = self.spiller.first_eviction or op
            self.out.append(_copy(self.spiller.slot_of(tile), value, op))
            self.dirty.remove(tile)
        self.saved.add(tile)
