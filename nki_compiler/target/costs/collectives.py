"""Costs of collectives: a latency by the size of the group, and a bandwidth by the links that the group spans."""

from __future__ import annotations

from collections.abc import Callable
from math import log2

import numpy as np

from nki_compiler.target.costs.cost import Cost, Transfer
from nki_compiler.target.costs.interconnect import Interconnect
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.forms import Form
from nki_compiler.target.topology import RankList, rank_lists_of

Traffic = Callable[[int], float]
"""The bytes that a rank sends for each byte of its sources, as a function of the number of ranks."""


def _all_but_own_chunk(ranks: int) -> float:
    return (ranks - 1) / ranks


TRAFFIC: dict[str, Traffic] = {
    "all_reduce": lambda ranks: 2 * _all_but_own_chunk(ranks),
    "reduce_scatter": _all_but_own_chunk,
    **dict.fromkeys(("all_to_all", "all_to_all_v", "all_to_all_v_trigger"), _all_but_own_chunk),
    **dict.fromkeys(("all_gather", "all_gather_v", "all_gather_v_trigger"), lambda ranks: ranks - 1),
    **dict.fromkeys(("collective_permute", "collective_permute_implicit"), lambda ranks: 1),
    "collective_permute_implicit_reduce": lambda ranks: 1 / 2,
}


def _latency_ns(form: Form, ranks: RankList, links: Interconnect) -> float:
    if "source_target_pairs" in form.options or "channel_ids" in form.options:
        return links.permute_ns
    known = links.sbuf_ns if form.accesses[0].on_chip else links.hbm_ns
    doublings = log2(max(len(ranks), 2)) - 1
    further = max(0, doublings - (len(known) - 1)) * (known[-1] - known[-2])
    return float(np.interp(doublings, range(len(known)), known)) + further


def _times(form: Form, ranks: RankList, sent: float, links: Interconnect) -> tuple[float, float]:
    """The latency of a collective on one list of ranks, and the time in which a rank sends `sent` bytes."""
    latency, topology = _latency_ns(form, ranks, links), links.topology
    if (nodes := len(topology.nodes_of(ranks, links.lnc))) > 1:
        return latency + links.network_ns, sent / min(links.network_gbps * len(ranks) / nodes, links.across_chips_gbps)
    if len(topology.chips_of(ranks, links.lnc)) > 1:
        return latency, sent / links.across_chips_gbps
    return latency, sent / (links.whole_chip_gbps if len(ranks) > 2 else links.pair_gbps)


def _cost(latency: float, moving: float, size: int, table: Parameters) -> Cost:
    """A collective holds its queue for all of its time, and no DMA engine."""
    issue, busy = table.static_issue_ns, latency + moving
    return Cost(issue, issue + busy, busy, Transfer(0, 0, range(0), bytes=size, link_ns=moving))


def collective(traffic: Traffic, form: Form, table: Parameters, clock: float) -> Cost:
    """The cost of a collective on its slowest list of ranks. A variable-length one is taken to send all its source."""
    links = table.interconnect
    size = sum(access.size * access.dtype.size for role, access in form.operands() if role.startswith("srcs"))
    times = (_times(form, ranks, size * traffic(len(ranks)), links) for ranks in rank_lists_of(form))
    latency, moving = max(times, key=sum)
    sets_up = "metadata_tensor" in form.roles and not form.kind.endswith("_trigger")
    return _cost(latency + sets_up * links.setup_ns, moving, size, table)


def prepare(form: Form, table: Parameters, clock: float) -> Cost:
    return _cost(table.interconnect.setup_ns, 0, 0, table)
