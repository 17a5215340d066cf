"""The records that describe the cost of one instruction."""

from __future__ import annotations

from typing import NamedTuple


class Transfer(NamedTuple):
    """The load that an issued DMA puts on the DMA engines and on HBM."""

    dispatch_ns: float
    """The time from the end of the issue until data can move."""
    tail_ns: float
    """The time from the last byte leaving its DMA engine until the semaphore is updated."""
    engines: range
    """The DMA engines that carry the data."""
    descriptors: int = 0
    bytes: int = 0
    hbm_bytes: int = 0
    """The bytes read from HBM plus the bytes written to it."""
    hbm_ns: float = 0.0
    """The time that the transfer would take with the whole bandwidth of the HBM stack."""
    link_ns: float | None = None
    """For a collective, the part of its time that the bandwidth between ranks sets. The rest is latency."""
    is_serialized: bool = False
    """Whether it is issued only once the previous such transfer of its queue has completed."""

    @property
    def unit(self) -> str:
        """What carries the transfer, as a profile calls it beside the engines."""
        return "dma" if self.link_ns is None else "collectives"


class Cost(NamedTuple):
    """The cost of one instruction without contention. Times count from the instruction's start."""

    issue_ns: float
    """The time until its engine can start the next instruction."""
    done_ns: float
    """The time until its result can be read and its semaphore is updated."""
    transfer_ns: float = 0.0
    """For a DMA, the busy time of its busiest DMA engine. For a collective, all of its time after the issue."""
    transfer: Transfer | None = None
    port: str | None = None
    """The shared resource that it occupies: "bus" (Vector and GpSimd), "psum" (Vector and Scalar) or an array tile."""
    port_ns: float = 0.0
    flops: int = 0
    peak_ns: float = 0.0
    """The time that its arithmetic would take at the engine's peak rate."""
    measured: bool = True
    """False if no public timing of this instruction on this device backs it."""
    activity_ns: float = 0.0
    """On the Tensor engine, its streaming time at the full clock, weighted by the share of the array's rows in use."""
    throttled: Cost | None = None
    """On the Tensor engine, the cost while the clock is throttled."""
    misaligned: Cost | None = None
    """For a DMA, the cost if an operand does not start on a word boundary."""
