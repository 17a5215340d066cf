"""The latencies and bandwidths of collectives on each device. docs/ranks.md gives their sources.

Those of trn2 come from one unconfirmed report and from the documented speed of the network. The other devices scale
them by their documented links. No cost that uses them counts as measured.
"""

from __future__ import annotations

from typing import NamedTuple

from nki_compiler.target.devices import TRN1, TRN2, TRN3, Device
from nki_compiler.target.topology import TOPOLOGIES, Topology


class Interconnect(NamedTuple):
    """The timing parameters of collectives. A bandwidth is the rate at which one rank sends."""

    topology: Topology
    lnc: int = 2
    """The cores of a rank in the reported figures. The model places ranks on chips by it, whatever the kernel's is."""
    hbm_ns: tuple[float, ...] = (9_500, 11_200, 13_100)
    """The latency for tensors in HBM among 2, 4 and 8 ranks. Each further doubling adds as much as the last."""
    sbuf_ns: tuple[float, ...] = (11_300, 14_800, 22_000)
    permute_ns: float = 18_000
    setup_ns: float = 5_000
    """The time to read the metadata of a variable-length collective, which a prepare takes off the trigger."""
    pair_gbps: float = 48
    """The bandwidth between two ranks of one chip."""
    whole_chip_gbps: float = 187.5
    across_chips_gbps: float = 108.5
    network_ns: float = 15_000
    """The latency that a group adds by spanning nodes."""
    network_gbps: float = 6.25
    """One rank's share of its node's network. A group can use the shares of all its ranks in the node."""


INTERCONNECTS: dict[Device, Interconnect] = {
    TRN1: Interconnect(TOPOLOGIES[TRN1], lnc=1, network_gbps=3.125),
    TRN2: Interconnect(TOPOLOGIES[TRN2]),
    TRN3: Interconnect(TOPOLOGIES[TRN3], across_chips_gbps=61, network_gbps=32),
}
