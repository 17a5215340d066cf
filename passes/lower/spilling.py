"""Move SBUF tiles out to HBM and back, so that no more than a budget of bytes is live at once."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import TextAttr
from nki_compiler.dialects.building import all_ops_of, new_op, operands_of, ops_of, set_ops
from nki_compiler.passes.analysis.liveness import Liveness, peak, reserved_bytes


@dataclass(eq=False)
class _Tile:
    """A tile of the kernel. Each time that it comes back from HBM it is a new buffer."""

    alloc: nki.BufferOp
    size: int
    number: int
    home: SSAValue | None = None


@dataclass
class Spiller:
    """Evicts the tile whose next use is furthest away. Tiles that the kernel pinned stay where they are."""

    spilled: list[nki.BufferOp] = field(default_factory=list)
    first_eviction: Any = None
    """The op before which the first tile had to go."""
    _tiles: dict[SSAValue, _Tile] = field(default_factory=dict)
    _homes: list[nki.AllocOp] = field(default_factory=list)

    def spill(self, core: nki.CoreOp, budget: int) -> None:
        self._tiles = {
            op.results[0]: _Tile(op, reserved_bytes(op.buffer), number)
            for number, op in enumerate(all_ops_of(core.block))
            if type(op) is nki.AllocOp and op.buffer.memory == "sbuf" and "pinned" not in op.properties
        }
        self._homes = []
        _BlockSpiller(self, core.block, budget, {}, set()).run()
        set_ops(core.block, [*self._homes, *ops_of(core.block)])

    def tiles_used_by(self, op: Any) -> list[_Tile]:
        """For a loop, the tiles from outside it that its body uses."""
        inside = all_ops_of(op.block) if op.regions else [op]
        used = {self._tiles[value]: None for inner in inside for value in operands_of(inner) if value in self._tiles}
        local = set(inside)
        return [tile for tile in used if tile.alloc not in local]

    def tile_of(self, value: SSAValue) -> _Tile | None:
        return self._tiles.get(value)

    def home_of(self, tile: _Tile) -> SSAValue:
        if tile.home is None:
            buffer = tile.alloc.buffer
            home = _alloc_like(tile.alloc, nki.buffer_type("private_hbm", buffer.dtype, buffer.shape), "spill of ")
            tile.home = home.results[0]
            self._homes.append(home)
            self.spilled.append(tile.alloc)
        return tile.home


def _alloc_like(alloc: nki.BufferOp, result_type: Any, prefix: str = "") -> nki.AllocOp:
    properties = {"site": alloc.properties["site"], "name": TextAttr.of(prefix + alloc.display_name)}
    return new_op(nki.AllocOp, properties, (), result_type)


def _copy(dst: SSAValue, src: SSAValue, cause: Any) -> nki.Instruction:
    operands = [("dst", nki.buffer_of(dst).whole), ("src", nki.buffer_of(src).whole)]
    form = nki.DmaCopyOp.make_form(operands, dge_mode="none", engine="sync")
    return nki.DmaCopyOp.new(form, (dst, src), (0, 0), cause.properties["site"])


class _BlockSpiller:
    def __init__(
        self, spiller: Spiller, block: Block, budget: int, kept: dict[_Tile, SSAValue], away: set[_Tile]
    ) -> None:
        """Outer tiles are `kept` in SBUF throughout the block, or `away` in HBM at its start and its end."""
        self.spiller, self.block, self.budget, self.kept, self.away = spiller, block, budget, kept, away
        self.resident: dict[_Tile, SSAValue] = {}
        self.taken = 0
        """The bytes of the resident tiles."""
        self.victims: list[tuple[int, int, _Tile]] = []
        """A heap of (minus the next use, number, tile), with stale entries for uses that are past."""
        self.saved = set(away)
        """Those with contents in HBM."""
        self.dirty: set[_Tile] = set()
        self.uses: dict[_Tile, list[int]] = {}
        """The positions of the uses to come, the next one last."""
        self.out: list[Any] = []

    def run(self) -> None:
        ops = ops_of(self.block)
        needs = [[tile for tile in self.spiller.tiles_used_by(op) if tile not in self.kept] for op in ops]
        for position in reversed(range(len(ops))):
            for tile in needs[position]:
                self.uses.setdefault(tile, []).append(position)
        for op, tiles in zip(ops, needs):
            if op.regions:
                self._loop(op, tiles)
            else:
                self._instruction(op, tiles)
            for tile in tiles:
                self._after_use(tile, op)
        set_ops(self.block, self.out)

    def _after_use(self, tile: _Tile, op: Any) -> None:
        uses = self.uses[tile]
        uses.pop()
        if tile not in self.resident:
            return
        if uses:
            heapq.heappush(self.victims, (-uses[-1], tile.number, tile))
            return
        if tile not in self.away:
            self.dirty.discard(tile)  # it is dead, so it need not be stored
        self._evict(tile, op)

    def _instruction(self, op: Any, tiles: list[_Tile]) -> None:
        self._bring(tiles, 0, op)
        self.out.append(op)
        for index, value in enumerate(operands_of(op)):
            if (tile := self.spiller.tile_of(value)) is not None:
                op.operands[index] = self.kept.get(tile) or self.resident[tile]
                if op.form.written[index]:
                    self.dirty.add(tile)

    def _loop(self, loop: Any, tiles: list[_Tile]) -> None:
        inner = peak(life for life in Liveness(loop.block).in_memory("sbuf") if not life.pinned)[0]
        if inner + sum(tile.size for tile in tiles) <= self.budget:
            self._bring(tiles, inner, loop)
            self.dirty.update(tiles)
            away: set[_Tile] = set()
        else:
            for tile in list(self.resident):
                self._evict(tile, loop)
            away = set(tiles)
            self.saved |= away
        budget = self.budget - self.taken
        _BlockSpiller(self.spiller, loop.block, budget, self._kept_in(loop), away).run()
        self.out.append(loop)

    def _kept_in(self, loop: Any) -> dict[_Tile, SSAValue]:
        places = ((tile, self.kept.get(tile) or self.resident.get(tile)) for tile in self.spiller.tiles_used_by(loop))
        return {tile: value for tile, value in places if value is not None}

    def _bring(self, tiles: list[_Tile], extra: int, op: Any) -> None:
        """Make these tiles resident, with `extra` bytes to spare if the budget allows."""
        missing = [tile for tile in tiles if tile not in self.resident]
        room, needed = self.budget - extra - sum(tile.size for tile in missing), set(tiles)
        while self.taken > room and self.victims:
            use, _, victim = heapq.heappop(self.victims)
            if victim in self.resident and victim not in needed and -use == self.uses[victim][-1]:
                self._evict(victim, op)
        for tile in missing:
            value: SSAValue = tile.alloc.results[0]
            if tile in self.saved:
                fresh = _alloc_like(tile.alloc, value.type)
                value = fresh.results[0]
                self.out += [fresh, _copy(value, self.spiller.home_of(tile), op)]
            self.resident[tile] = value
            self.taken += tile.size

    def _evict(self, tile: _Tile, op: Any) -> None:
        value = self.resident.pop(tile)
        self.taken -= tile.size
        if tile in self.dirty:
            self.spiller.first_eviction = self.spiller.first_eviction or op
            self.out.append(_copy(self.spiller.home_of(tile), value, op))
            self.dirty.remove(tile)
        self.saved.add(tile)
