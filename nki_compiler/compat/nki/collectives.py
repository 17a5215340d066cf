"""`nki.collectives`: operations between the ranks that run one kernel."""

from typing import TYPE_CHECKING

from nki_compiler.tracer.collectives import (
    all_gather,
    all_gather_v,
    all_gather_v_prepare,
    all_gather_v_trigger,
    all_reduce,
    all_to_all,
    all_to_all_v,
    all_to_all_v_prepare,
    all_to_all_v_trigger,
    collective_permute,
    collective_permute_implicit,
    collective_permute_implicit_current_processing_rank_id,
    collective_permute_implicit_reduce,
    rank_id,
    reduce_scatter,
)
from nki_compiler.tracer.errors.missing_names import missing_name as _missing_name
from nki_compiler.tracer.values.replica_groups import ReplicaGroup, rg_partition_op

__all__ = [
    "ReplicaGroup",
    "all_gather",
    "all_gather_v",
    "all_gather_v_prepare",
    "all_gather_v_trigger",
    "all_reduce",
    "all_to_all",
    "all_to_all_v",
    "all_to_all_v_prepare",
    "all_to_all_v_trigger",
    "collective_permute",
    "collective_permute_implicit",
    "collective_permute_implicit_current_processing_rank_id",
    "collective_permute_implicit_reduce",
    "rank_id",
    "reduce_scatter",
    "rg_partition_op",
]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still flag a misspelled name.

    def __getattr__(name):
        raise _missing_name("nki.collectives", name, __all__)
