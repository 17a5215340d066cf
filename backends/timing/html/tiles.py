"""Ranks the tiles of a memory by size, grouped by source line and name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nki_compiler.backends.timing.html.locations import Locations
from nki_compiler.backends.timing.results import Profile
from nki_compiler.backends.timing.timeline import Lifetime, MemoryUse, in_memory, memory_use


class TileGroup(NamedTuple):
    """The tiles of one name that one line allocates, through one chain of calls."""

    members: list[int]
    """Indices into the memory's lifetimes. Those that are live at the peak come first, and then the largest."""
    most_bytes: int
    """The most bytes of a partition that the group holds at one time."""
    bytes_at_peak: int
    """What it holds when the whole memory is at its peak."""


class MemoryTiles(NamedTuple):
    """The tiles of one core's SBUF or PSUM."""

    title: str
    use: MemoryUse
    lifetimes: list[Lifetime]
    groups: list[TileGroup]
    """Largest first."""


def _group(use: MemoryUse, lifetimes: Sequence[Lifetime], members: list[int]) -> TileGroup:
    sizes = {n: lifetimes[n].tensor.buffer.bytes for n in members}
    at_peak = {n for n in members if lifetimes[n].start_ns <= use.peak_ns < lifetimes[n].end_ns}
    most = memory_use([lifetimes[n] for n in members], use.core, use.memory, use.capacity_bytes).peak_bytes
    members.sort(key=lambda n: (n not in at_peak, -sizes[n]))
    return TileGroup(members, most, min(most, sum(sizes[n] for n in at_peak)))


def _memory_tiles(profile: Profile, use: MemoryUse, locations: Locations) -> MemoryTiles:
    lifetimes = in_memory(profile.timeline.lifetimes, use.core, use.memory, use.capacity_bytes)
    members: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for index, life in enumerate(lifetimes):
        members[locations.number(life.tensor.site), life.tensor.display_name].append(index)
    groups = [_group(use, lifetimes, indices) for indices in members.values()]
    groups.sort(key=lambda group: (-group.most_bytes, -group.bytes_at_peak))
    return MemoryTiles(use.memory.upper() + f" {use.core}" * (profile.lnc > 1), use, lifetimes, groups)


def ranked_tiles(profile: Profile, locations: Locations) -> list[MemoryTiles]:
    """The tiles of each memory that has any. The page refers to a memory by its index in this list."""
    return [_memory_tiles(profile, use, locations) for use in profile.memory if use.peak_bytes]
