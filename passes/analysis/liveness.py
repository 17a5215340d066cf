"""When each tile of a core is live, in program order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block

from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.diagnostics.naming import variable_for
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.target.devices import PSUM_BANK_BYTES

SBUF_ALIGNMENT = 8
"""That of the widest element."""


@dataclass(slots=True, eq=False)
class Lifetime:
    """A tile is live from its first use to its last, and throughout any loop that uses it but does not allocate it."""

    alloc: nki.BufferOp
    buffer: nki.Buffer
    size: int
    """The bytes of a partition that it takes: whole banks in PSUM."""
    depth: int
    start: int = -1
    end: int = -1
    """Positions in `Liveness.ops`, both included. Both are -1 if nothing uses the tile."""
    starts_with_write: bool = False

    @property
    def pinned(self) -> bool:
        return "pinned" in self.alloc.properties


def alignment(memory: str) -> int:
    return PSUM_BANK_BYTES if memory == "psum" else SBUF_ALIGNMENT


def reserved_bytes(buffer: nki.Buffer) -> int:
    unit = alignment(buffer.memory)
    return -(-buffer.bytes // unit) * unit


class Liveness:
    """The lifetimes of the tiles that a block and its loops allocate."""

    def __init__(self, block: Block) -> None:
        self.ops: list[Any] = []
        """The instructions in program order. A loop stands both before and after its body."""
        self.lifetimes: dict[int, Lifetime] = {}
        """By the id of the tile's value."""
        self._used: list[Lifetime] = []
        self._open_loops: list[tuple[int, set[Lifetime]]] = []
        self._walk(block)

    def in_memory(self, memory: str) -> list[Lifetime]:
        """The tiles of SBUF or PSUM that are used, by rising start."""
        return sorted((life for life in self._used if life.buffer.memory == memory), key=lambda life: life.start)

    def _walk(self, block: Block) -> None:
        ops, lifetimes, depth = self.ops, self.lifetimes, len(self._open_loops)
        for op in ops_of(block):
            if type(op) is nki.AllocOp:
                buffer = nki.buffer_of(op.results[0])
                if buffer.on_chip:
                    lifetimes[id(op.results[0])] = Lifetime(op, buffer, reserved_bytes(buffer), depth)
            elif op.regions:
                self._walk_loop(op)
            elif "form" in op.properties:
                position = len(ops)
                ops.append(op)
                for operand in operands_of(op):
                    life = lifetimes.get(id(operand))
                    if life is None:
                        continue
                    start = life.end = position
                    if life.depth < depth:
                        start, kept = self._open_loops[life.depth]
                        kept.add(life)
                    if life.start < 0:
                        life.start = start
                        life.starts_with_write = op.form.written[0] and operands_of(op)[0] is operand
                        self._used.append(life)

    def _walk_loop(self, loop: Any) -> None:
        self._open_loops.append((len(self.ops), set()))
        self.ops.append(loop)
        self._walk(loop.block)
        for life in self._open_loops.pop()[1]:
            life.end = len(self.ops)
        self.ops.append(loop)


def peak(lifetimes: Iterable[Lifetime]) -> tuple[int, int]:
    """The most bytes that these tiles take at once, and the first position at which they do."""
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


def title_of(alloc: nki.BufferOp) -> tuple[str, str]:
    """A tile's name and line as the kernel sees them, since the tiles of one helper all have the same inside it."""
    variable, place = variable_for(alloc.site, UNKNOWN_SITE)
    return alloc.get("name") or variable or alloc.display_name, str(place)


def describe_tiles(tiles: Sequence[Lifetime], most: int = 12) -> list[str]:
    """Notes that name tiles and their bytes, largest first, with those of one line together."""
    groups: dict[tuple[str, str], list[int]] = {}
    for life in tiles:
        groups.setdefault(title_of(life.alloc), []).append(life.size)
    ranked = sorted(groups.items(), key=lambda group: -sum(group[1]))
    notes = [
        f"`{name}` ({site}) holds {sum(sizes)} bytes a partition" + (f" in {len(sizes)} tiles" if sizes[1:] else "")
        for (name, site), sizes in ranked[:most]
    ]
    if rest := [size for _, sizes in ranked[most:] for size in sizes]:
        notes.append(f"{len(rest)} more hold {sum(rest)} bytes")
    return notes
