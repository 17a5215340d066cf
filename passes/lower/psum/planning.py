"""Decides which PSUM tiles share banks, and which move to SBUF, so that the live ones stay within a budget.

Tiles that share form a bank group. The groups are then placed like whole tiles, so banks still rotate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import permutations
from typing import NamedTuple

from nki_compiler.passes.analysis.liveness import Lifetime
from nki_compiler.passes.lower.psum.tiles import PsumTile
from nki_compiler.target.devices import PARTITIONS, PSUM_BANK_BYTES, PSUM_BYTES

_SPARE_BYTES = 2 * PSUM_BANK_BYTES
"""Tiles start to share before PSUM is full, so that a matmul need not wait for the copy of the result before it."""


class _Sharing(IntEnum):
    """The ways to share a bank, from the least to the most intrusive. Each includes those before it."""

    BYTES = 0
    PARTITIONS = 1
    INTERLEAVED = 2
    """Open accumulation groups lie in the same partitions of one bank, which a device may compute wrongly."""


class Slot(NamedTuple):
    """The place of a tile in its group."""

    tile: PsumTile
    partition: int = 0
    offset: int = 0

    def shares_partitions(self, other: Slot) -> bool:
        return (
            self.partition < other.partition + other.tile.height and other.partition < self.partition + self.tile.height
        )

    def shares_bytes(self, other: Slot) -> bool:
        return self.offset < other.offset + other.tile.width and other.offset < self.offset + self.tile.width


@dataclass(eq=False)
class BankGroup:
    """Tiles of equally many banks that lie in the same banks."""

    slots: list[Slot]
    life: Lifetime
    """The lifetime of the banks, which covers those of all the tiles."""


@dataclass
class Plan:
    """The groups, sorted by start, and the tiles that move to SBUF once they are finished."""

    groups: list[BankGroup] = field(default_factory=list)
    spilled: dict[PsumTile, int] = field(default_factory=dict)
    """For each tile that moves, the position of the instruction that needed its room."""
    interleaved: list[tuple[PsumTile, PsumTile]] = field(default_factory=list)


def plan_psum(tiles: Sequence[PsumTile], budget: int, may_interleave: bool) -> Plan | None:
    """Plan for tiles that are sorted by start. The budget, in bytes, may be exceeded; None if PSUM itself is."""
    planner = _Planner()
    for tile in tiles:
        if planner.add(tile, budget, may_interleave) > PSUM_BYTES:
            return None
    planner.plan.groups = sorted(planner.retired + planner.live, key=lambda group: group.life.start)
    return planner.plan


class _Planner:
    """A linear scan. Each tile starts in a group of its own, and groups merge or spill while they exceed the budget."""

    def __init__(self) -> None:
        self.plan = Plan()
        self.live: list[BankGroup] = []
        self.retired: list[BankGroup] = []
        self.now = 0

    def add(self, tile: PsumTile, budget: int, may_interleave: bool) -> int:
        """Add the next tile, and return the bytes that the live groups then need."""
        self.now = tile.life.start
        self.live.append(BankGroup([Slot(tile)], replace(tile.life)))
        while (pressure := self._pressure()) > budget - _SPARE_BYTES:
            if self._merge(_Sharing.BYTES):
                continue
            if pressure <= budget or not (
                self._merge(_Sharing.PARTITIONS)
                or self._spill()
                or (may_interleave and self._merge(_Sharing.INTERLEAVED))
            ):
                break
        return pressure

    def _pressure(self) -> int:
        self.retired += [group for group in self.live if group.life.end < self.now]
        self.live = [group for group in self.live if group.life.end >= self.now]
        return sum(group.life.size for group in self.live)

    def _end(self, tile: PsumTile) -> int:
        return tile.finished if tile in self.plan.spilled else tile.life.end

    def _live_tiles(self, group: BankGroup) -> list[PsumTile]:
        return [slot.tile for slot in group.slots if self._end(slot.tile) >= self.now]

    def _spill(self) -> bool:
        """Spill the largest finished tile. Among equals it is the oldest, whose copy has the most time to complete."""
        candidates = [
            (group, tile) for group in self.live for tile in self._live_tiles(group) if tile.finished < self.now
        ]
        if not candidates:
            return False
        group, tile = min(candidates, key=lambda each: (-each[1].width * each[1].height, each[1].finished))
        self.plan.spilled[tile] = self.now
        group.life.end = max(self._end(slot.tile) for slot in group.slots)
        return True

    def _merge(self, sharing: _Sharing) -> bool:
        """Merge two live groups. Those that live longest go first, so that short-lived tiles keep rotating."""
        areas = {group: sum(tile.width * tile.height for tile in self._live_tiles(group)) for group in self.live}
        by_end = sorted(self.live, key=lambda group: -group.life.end)
        for host, guest in sorted(permutations(by_end, 2), key=lambda pair: -min(group.life.end for group in pair)):
            size = host.life.size
            has_room = guest.life.size == size and areas[host] + areas[guest] <= size * PARTITIONS
            if has_room and self._move(guest, host, sharing):
                return True
        return False

    def _move(self, guest: BankGroup, host: BankGroup, sharing: _Sharing) -> bool:
        """Find a slot in `host` for each tile of `guest`, or change nothing and return False."""
        slots = [slot for slot in host.slots if self._end(slot.tile) >= guest.life.start]
        known, interleaved = len(slots), []
        for tile, _, _ in guest.slots:
            others = [each for each in slots if self._overlap_in_time(tile, each.tile)]
            choices = [(slot, _interleaved(slot, others)) for slot in _free_slots(tile, others, sharing)]
            slot, rivals = min(choices, key=lambda choice: bool(choice[1]), default=(None, []))
            if slot is None or (rivals and sharing < _Sharing.INTERLEAVED):
                return False
            slots.append(slot)
            interleaved += [(tile, rival) for rival in rivals[:1]]
        host.slots += slots[known:]
        host.life.start, host.life.end = min(host.life.start, guest.life.start), max(host.life.end, guest.life.end)
        self.live.remove(guest)
        self.plan.interleaved += interleaved
        return True

    def _overlap_in_time(self, one: PsumTile, other: PsumTile) -> bool:
        return one.life.start <= self._end(other) and other.life.start <= self._end(one)


def _free_slots(tile: PsumTile, others: list[Slot], sharing: _Sharing) -> Iterator[Slot]:
    """The places in a group where a tile overlaps none of `others`, lowest first."""
    may_relocate = tile.can_relocate and sharing >= _Sharing.PARTITIONS
    for partition in range(0, PARTITIONS, tile.height) if may_relocate else (0,):
        neighbours = [other for other in others if other.shares_partitions(Slot(tile, partition))]
        for offset in sorted({0, *(other.offset + other.tile.width for other in neighbours)}):
            slot = Slot(tile, partition, offset)
            if offset + tile.width <= tile.life.size and not any(map(slot.shares_bytes, neighbours)):
                yield slot
                break


def _interleaved(slot: Slot, others: list[Slot]) -> list[PsumTile]:
    return [other.tile for other in others if other.shares_partitions(slot) and other.tile.interleaves_with(slot.tile)]
