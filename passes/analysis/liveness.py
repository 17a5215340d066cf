"""Liveness analysis: the live range of each tile of a core, in program order."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from xdsl.ir import Block

from nki_compiler.diagnostics import UNKNOWN_SITE, variable_for
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, ops_of, type_data_of
from nki_compiler.target.devices import PARTITIONS, PSUM_BANK_BYTES, QUADRANT
from nki_compiler.target.forms import ON_CHIP

SBUF_ALIGNMENT = 8
"""The size of the widest element type."""


@dataclass(slots=True, eq=False)
class Lifetime:
    """A tile is live from its first use to its last, and throughout any loop that uses it but does not allocate it."""

    alloc: nki.BufferOp
    buffer: nki.Buffer
    size: int
    """The bytes that the tile reserves in each partition. In PSUM this is a whole number of banks."""
    depth: int
    """The number of loops around the allocation."""
    start: int = -1
    end: int = -1
    """Positions in `Liveness.ops`, both included. Both are -1 if nothing uses the tile."""
    first_user: nki.Instruction | None = None
    last_user: nki.Instruction | None = None

    @property
    def pinned(self) -> bool:
        return "pinned" in self.alloc.properties

    @property
    def is_transferred(self) -> bool:
        """Whether the first or the last instruction that uses the tile is a DMA."""
        first, last = self.first_user, self.last_user
        return (first is not None and first.form.queue is not None) or (
            last is not None and last.form.queue is not None
        )

    @property
    def starts_with_write(self) -> bool:
        """Whether the first instruction that uses the tile uses it only as an output."""
        user, tile = self.first_user, self.alloc.results[0]
        return user is not None and all(
            written for buffer, written in zip(user.buffers, user.form.written) if buffer is tile
        )


class TileUse(NamedTuple):
    """An instruction that uses a tile."""

    position: int
    """Its position in `Liveness.ops`."""
    op: nki.Instruction
    operands: list[int]
    """The indices of its operands that are the tile."""


def aligned_partitions(rows: int) -> int:
    """The partitions that a tile of this many rows reserves: 32, 64 or 128. It must start at a multiple of that."""
    return next((count for count in (QUADRANT, 2 * QUADRANT) if rows <= count), PARTITIONS)


def alignment(memory: str) -> int:
    return PSUM_BANK_BYTES if memory == "psum" else SBUF_ALIGNMENT


def reserved_bytes(buffer: nki.Buffer) -> int:
    unit = alignment(buffer.memory)
    return -(-buffer.bytes // unit) * unit


class Liveness:
    """The lifetimes of the tiles that a block and its loops allocate in the given memories."""

    def __init__(self, block: Block, memories: Container[str] = ON_CHIP) -> None:
        self._memories = memories
        self.ops: list[nki.Instruction | nki.ForOp | nki.WhileOp] = []
        """The instructions in program order. A loop appears both before and after its body."""
        self.lifetimes: dict[int, Lifetime] = {}
        """The lifetime of each tile, keyed by the id of its SSA value."""
        self._used: list[Lifetime] = []
        self._loop_boundaries: list[int] = []
        self._open_loops: list[tuple[int, set[Lifetime]]] = []
        """For each enclosing loop, its position and the outer tiles that are live throughout it."""
        self._walk(block)

    def in_memory(self, memory: str) -> list[Lifetime]:
        """The lifetimes of the used tiles in SBUF or in PSUM, sorted by start."""
        return sorted([life for life in self._used if life.buffer.memory == memory], key=attrgetter("start"))

    def uses_in(self, memory: str) -> dict[Lifetime, list[TileUse]]:
        """The uses of each tile in SBUF or in PSUM, in program order."""
        found: dict[Lifetime, list[TileUse]] = {life: [] for life in self.in_memory(memory)}
        for position, op in enumerate(self.ops):
            for index, operand in enumerate(operands_of(op)):
                if (life := self.lifetimes.get(id(operand))) in found and nki.is_instruction(op):
                    uses = found[life]
                    if not uses or uses[-1].op is not op:
                        uses.append(TileUse(position, op, []))
                    uses[-1].operands.append(index)
        return found

    def is_straight(self, start: int, end: int) -> bool:
        """Whether no device loop starts or ends between two positions, both included."""
        return bisect_left(self._loop_boundaries, start) == bisect_left(self._loop_boundaries, end + 1)

    def _walk(self, block: Block) -> None:
        ops, lifetimes, depth = self.ops, self.lifetimes, len(self._open_loops)
        for op in ops_of(block):
            if type(op) is nki.AllocOp:
                (tile,) = op.results
                buffer = type_data_of(tile)
                if buffer.memory in self._memories:
                    lifetimes[id(tile)] = Lifetime(op, buffer, reserved_bytes(buffer), depth)
            elif nki.is_instruction(op):
                position = len(ops)
                ops.append(op)
                for operand in operands_of(op):
                    life = lifetimes.get(id(operand))
                    if life is None:
                        continue
                    start = life.end = position
                    life.last_user = op
                    if life.depth < depth:
                        start, live_through = self._open_loops[life.depth]
                        live_through.add(life)
                    if life.start < 0:
                        life.start, life.first_user = start, op
                        self._used.append(life)
            elif type(op) is nki.ForOp or type(op) is nki.WhileOp:
                self._walk_loop(op)

    def _walk_loop(self, loop: nki.ForOp | nki.WhileOp) -> None:
        self._open_loops.append((len(self.ops), set()))
        self._add_boundary(loop)
        self._walk(loop.block)
        for life in self._open_loops.pop()[1]:
            life.end = len(self.ops)
        self._add_boundary(loop)

    def _add_boundary(self, loop: nki.ForOp | nki.WhileOp) -> None:
        self._loop_boundaries.append(len(self.ops))
        self.ops.append(loop)


def peak(lifetimes: Iterable[Lifetime]) -> tuple[int, int]:
    """The peak memory pressure of these tiles in bytes, and the first position at which it occurs."""
    changes: dict[int, int] = {}
    for life in lifetimes:
        changes[life.start] = changes.get(life.start, 0) + life.size
        changes[life.end + 1] = changes.get(life.end + 1, 0) - life.size
    most = where = total = 0
    for position in sorted(changes):
        total += changes[position]
        if total > most:
            most, where = total, position
    return most, where


def live_at(lifetimes: Iterable[Lifetime], position: int) -> list[Lifetime]:
    return [life for life in lifetimes if life.start <= position <= life.end]


def name_and_location(alloc: nki.BufferOp) -> tuple[str, str]:
    """A tile's variable name and source location in the kernel itself.

    Inside a helper function, all the tiles that it allocates would have the same name and location.
    """
    variable, place = variable_for(alloc.site, UNKNOWN_SITE)
    return alloc.get("name") or variable or alloc.display_name, str(place)


def list_names(allocs: Iterable[nki.BufferOp], most: int = 6) -> str:
    """The distinct names of some tiles, for a message."""
    names = list(dict.fromkeys(f"`{name_and_location(alloc)[0]}`" for alloc in allocs))
    return ", ".join(names[:most]) + (" and others" if names[most:] else "")


def describe_tiles(tiles: Sequence[Lifetime], most: int = 12) -> list[str]:
    """Diagnostic notes that list tiles and their sizes, largest first, grouped by name and source line."""
    groups: dict[tuple[str, str], list[int]] = {}
    for life in tiles:
        groups.setdefault(name_and_location(life.alloc), []).append(life.size)
    ranked = sorted(groups.items(), key=lambda group: -sum(group[1]))
    notes = [
        f"`{name}` ({site}) holds {sum(sizes)} bytes a partition" + (f" in {len(sizes)} tiles" if sizes[1:] else "")
        for (name, site), sizes in ranked[:most]
    ]
    if omitted := [size for _, sizes in ranked[most:] for size in sizes]:
        notes.append(f"{len(omitted)} more hold {sum(omitted)} bytes")
    return notes
