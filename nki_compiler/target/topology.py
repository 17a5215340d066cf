"""How ranks are laid out over chips and nodes, and which ranks an instruction names.

A rank is a logical core: one physical core at LNC 1, and two at LNC 2. Ranks are numbered chip by chip.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from nki_compiler.target.devices import TRN1, TRN2, TRN3, Device

if TYPE_CHECKING:  # the command line reads MAX_RANKS, and should not import NumPy for that
    from nki_compiler.target.forms import Form

RankList: TypeAlias = tuple[int, ...]

MAX_RANKS = 1 << 16
"""The largest world that nkic accepts."""
NODE_CHANNELS, OTHER_CHANNELS = 4, 2
"""The channels of a ring that covers every chip of a node, and of any other ring."""


class Topology(NamedTuple):
    """The interconnect of one device."""

    cores_per_chip: int
    chips_per_node: int
    is_switched: bool
    """Whether the chips are connected through switches and not in a torus."""

    def ranks_per_chip(self, lnc: int) -> int:
        return self.cores_per_chip // lnc

    def chips_of(self, ranks: Iterable[int], lnc: int) -> set[int]:
        return {rank // self.ranks_per_chip(lnc) for rank in ranks}

    def nodes_of(self, ranks: Iterable[int], lnc: int) -> set[int]:
        return {chip // self.chips_per_node for chip in self.chips_of(ranks, lnc)}


TOPOLOGIES: dict[Device, Topology] = {
    TRN1: Topology(cores_per_chip=2, chips_per_node=16, is_switched=False),
    TRN2: Topology(cores_per_chip=8, chips_per_node=16, is_switched=False),
    TRN3: Topology(cores_per_chip=8, chips_per_node=16, is_switched=True),
}


def rank_lists_of(form: Form) -> Sequence[RankList]:
    """The lists of ranks that run an instruction together. The ranks that a permute names form one list."""
    if (pairs := form.options.get("source_target_pairs")) is not None:
        return (tuple(sorted({rank for pair in pairs for rank in pair})),)
    lists: Sequence[RankList] = form.options.get("replica_group", ())
    return lists


def position_of(rank: int, form: Form) -> tuple[RankList, int] | None:
    """The list of an instruction that holds a rank, with the rank's position in it. None if no list holds it."""
    if position_of not in form.memo:
        form.memo[position_of] = {rank: (ranks, k) for ranks in rank_lists_of(form) for k, rank in enumerate(ranks)}
    found: tuple[RankList, int] | None = form.memo[position_of].get(rank)
    return found


def ranks_needed(forms: Iterable[Form]) -> int | None:
    """The smallest world that holds every rank which the forms name, or None if none of them has a list of ranks."""
    lasts = [max((0, *ranks)) for form in forms for ranks in rank_lists_of(form)]
    return min(max(lasts) + 1, MAX_RANKS) if lasts else None


def describe_ranks(ranks: Iterable[int]) -> str:
    """Name ranks in a message, such as `rank 3` or `ranks 0, 1 and 4 to 9`."""
    ordered, runs = sorted(set(ranks)), list[list[int]]()
    for rank in ordered:
        if runs and runs[-1][-1] == rank - 1:
            runs[-1].append(rank)
        else:
            runs.append([rank])
    *rest, last = (word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)))
    return f"rank{'s' * (len(ordered) > 1)} {', '.join(rest)}{' and ' * bool(rest)}{last}"
