"""Move SBUF tiles out to HBM and back, so that no more than a budget of bytes is live at once."""

from __future__ import annotations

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
            op.results[0]: _Tile(op, reserved_bytes(op.buffer))
            for op in all_ops_of(core.block)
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
                self.uses[tile].pop()
                if not self.uses[tile] and tile in self.resident:
                    if tile in self.away:
                        self._evict(tile, op)
                    else:
                        del self.resident[tile]
        set_ops(self.block, self.out)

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
        budget = self.budget - sum(tile.size for tile in self.resident)
        _BlockSpiller(self.spiller, loop.block, budget, self.kept | self.resident, away).run()
        self.out.append(loop)

    def _bring(self, tiles: list[_Tile], extra: int, op: Any) -> None:
        """Make these tiles resident, with `extra` bytes to spare if the budget allows."""
        missing = [tile for tile in tiles if tile not in self.resident]
        if not missing and not extra:
            return
        excess = extra + sum(tile.size for tile in (*self.resident, *missing)) - self.budget
        if excess > 0:
            for victim in sorted(self.resident, key=lambda tile: -self.uses[tile][-1]):
                if excess > 0 and victim not in tiles:
                    self._evict(victim, op)
                    excess -= victim.size
        for tile in missing:
            value: SSAValue = tile.alloc.results[0]
            if tile in self.saved:
                fresh = _alloc_like(tile.alloc, value.type)
                value = fresh.results[0]
                self.out += [fresh, _copy(value, self.spiller.home_of(tile), op)]
            self.resident[tile] = value

    def _evict(self, tile: _Tile, op: Any) -> None:
        value = self.resident.pop(tile)
        if tile in self.dirty:
            self.spiller.first_eviction = self.spiller.first_eviction or op
            self.out.append(_copy(self.spiller.home_of(tile), value, op))
            self.dirty.remove(tile)
        self.saved.add(tile)
