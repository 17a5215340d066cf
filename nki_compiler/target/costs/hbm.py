"""Costs in the HBM stack: its bandwidth, conflicts between banks, and writes that fill only part of a burst."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.descriptors import side_of
from nki_compiler.target.devices import DMA_ENGINES
from nki_compiler.target.forms import Access


def busy_ns(access: Access, least_runs: int, table: Parameters) -> float:
    """The time for which one side of a DMA occupies the HBM stack, if it moves in at least `least_runs` runs."""
    side, streaming = side_of(access), access.size * access.dtype.size / table.hbm_gbps
    gap = min((abs(step) for step, _ in side.pairs), default=0) - side.run
    run_ns = table.hbm_page_ns if gap >= table.hbm_page_bytes else table.hbm_run_ns
    time = streaming + max(side.descriptors * run_ns, least_runs * table.hbm_run_ns)
    if side.descriptors < DMA_ENGINES:
        return time
    alignment = min(table.hbm_bank_period_bytes, *(abs(step) & -abs(step) for step, _ in side.pairs))
    return max(time, streaming * alignment / (table.hbm_conflict_ratio * max(side.run, table.hbm_block_bytes)))


class PartialWrites(NamedTuple):
    """The delays of a store whose runs are shorter than a burst."""

    stall_ns: float = 0.0
    """The time for which each run holds its DMA engine, if the next run goes to the same burst."""
    merge_ns: float = 0.0
    """The time of the runs that share a block, which HBM merges one after another."""


def partial_writes(dst: Access, descriptors: int, table: Parameters) -> PartialWrites:
    """The delays of writing `dst` in `descriptors` equal runs."""
    run = max(1, dst.size * dst.dtype.size // descriptors)
    if run >= table.hbm_burst_bytes:
        return PartialWrites()
    side, block = side_of(dst), table.hbm_block_bytes
    pairs = (*side.pairs, (run, side.run // run)) if side.run > run else side.pairs
    in_block = prod(min(count, max(1, block // abs(step))) for step, count in pairs if step)
    whole_words = run % table.dma_word_bytes == 0
    merge = table.word_merge_ns if whole_words else table.byte_merge_ns
    stall = merge if whole_words else table.byte_merge_stall_ns
    adjacent = bool(pairs) and abs(pairs[-1][0]) < table.hbm_burst_bytes
    return PartialWrites(stall * adjacent, merge * min(in_block, block // run))
