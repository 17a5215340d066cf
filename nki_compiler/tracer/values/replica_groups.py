"""`ReplicaGroup`, which says which ranks run a collective together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from nki_compiler.tracer.values.integers import as_int
from nki_compiler.tracer.values.objects import NKIObject


class rg_partition_op(Enum):
    """The operation by which `ReplicaGroup.from_partition_op` groups ranks."""

    div = "div"
    mod = "mod"
    bitwise_and = "and"


@dataclass(init=False)
class ReplicaGroup(NKIObject):
    """Disjoint lists of ranks. A collective runs independently within each list."""

    rank_lists: list[list[int]]

    def __init__(self, rank_lists: Sequence[Sequence[int]]) -> None:
        try:
            self.rank_lists = [[as_int(rank, "a rank") for rank in ranks] for ranks in rank_lists]
        except TypeError:
            raise TypeError(
                f"ReplicaGroup takes lists of ranks, such as [[0, 1], [2, 3]], not {rank_lists!r}"
            ) from None

    def __hash__(self) -> int:
        return hash(tuple(map(tuple, self.rank_lists)))

    @classmethod
    def from_partition_op(cls, world_size: int, op: rg_partition_op, operand: int) -> ReplicaGroup:
        """Group the ranks below `world_size` for which `op(rank, operand)` is the same."""
        key = {"div": int.__floordiv__, "mod": int.__mod__, "and": int.__and__}[rg_partition_op(op).value]
        groups: dict[int, list[int]] = {}
        for rank in range(world_size):
            groups.setdefault(key(rank, as_int(operand, "from_partition_op: operand")), []).append(rank)
        return cls(list(groups.values()))
