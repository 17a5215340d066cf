"""What one instruction costs."""

from __future__ import annotations

from typing import NamedTuple


class Transfer(NamedTuple):
    """What a DMA asks of the DMA engines and of HBM once it is issued."""

    dispatch_ns: float
    """From the end of the issue until data can move."""
    tail_ns: float
    """From the last byte leaving its DMA engine to the update of the semaphore."""
    engines: range
    """The DMA engines that carry it."""
    descriptors: int = 0
    bytes: int = 0
    hbm_bytes: int = 0
    """Read and written."""
    hbm_ns: float = 0.0
    """How long it would hold the whole HBM stack."""


class Cost(NamedTuple):
    """Times count from the instruction's start, with nothing else in its way."""

    issue_ns: float
    """Until its engine can start the next instruction."""
    done_ns: float
    """Until its result can be read, and its update fires."""
    transfer_ns: float = 0.0
    """For a DMA, the work of its busiest DMA engine."""
    transfer: Transfer | None = None
    port: str | None = None
    """What it cannot share while it runs: "bus" (Vector and GpSimd), "psum" (Vector and Scalar) or an array tile."""
    port_ns: float = 0.0
    flops: int = 0
    peak_ns: float = 0.0
    """The time of its arithmetic at the engine's peak."""
    measured: bool = True
    """False if no public timing of this instruction on this device backs it."""
