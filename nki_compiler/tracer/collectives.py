"""`nki.collectives`: operations between devices. They can be imported, but calling one is a located error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from nki_compiler.diagnostics import CompileError, diagnose
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.values.objects import NKIObject


class rg_partition_op(Enum):
    """The operation by which `ReplicaGroup.from_partition_op` groups ranks."""

    div = "div"
    mod = "mod"
    bitwise_and = "and"


class ReplicaGroup(NKIObject):
    """Groups of ranks. A collective runs independently within each group."""

    def __init__(self, rank_lists: Sequence[Sequence[int]]) -> None:
        self.rank_lists = [list(ranks) for ranks in rank_lists]

    @classmethod
    def from_partition_op(cls, world_size: int, op: rg_partition_op, operand: int) -> ReplicaGroup:
        """Group the ranks for which `op(rank, operand)` is the same."""
        key = {"div": int.__floordiv__, "mod": int.__mod__, "and": int.__and__}[rg_partition_op(op).value]
        groups: dict[int, list[int]] = {}
        for rank in range(world_size):
            groups.setdefault(key(rank, operand), []).append(rank)
        return cls(list(groups.values()))


def _unsupported(name: str) -> Callable[..., Any]:
    def collective(*args: Any, **kwargs: Any) -> Any:
        help = "nkic models one device; between its two cores, use nisa.sendrecv and nisa.core_barrier"
        message = f"nki.collectives.{name} is not supported yet"
        raise CompileError([diagnose("not-supported", current_recorder().site().data, message, help=help)])

    collective.__name__ = collective.__qualname__ = name
    collective.__doc__ = "A collective operation, which nkic does not support yet."
    return collective


all_reduce = _unsupported("all_reduce")
all_gather = _unsupported("all_gather")
reduce_scatter = _unsupported("reduce_scatter")
all_to_all = _unsupported("all_to_all")
all_to_all_v = _unsupported("all_to_all_v")
all_gather_v = _unsupported("all_gather_v")
all_to_all_v_prepare = _unsupported("all_to_all_v_prepare")
all_gather_v_prepare = _unsupported("all_gather_v_prepare")
all_to_all_v_trigger = _unsupported("all_to_all_v_trigger")
all_gather_v_trigger = _unsupported("all_gather_v_trigger")
collective_permute = _unsupported("collective_permute")
collective_permute_implicit = _unsupported("collective_permute_implicit")
collective_permute_implicit_reduce = _unsupported("collective_permute_implicit_reduce")
collective_permute_implicit_current_processing_rank_id = _unsupported(
    "collective_permute_implicit_current_processing_rank_id"
)
rank_id = _unsupported("rank_id")
