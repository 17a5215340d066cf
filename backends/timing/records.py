"""The records that the simulation produces. Every figure of a profile is derived from them on demand.

Times count from the start of a phase. A record's `cause` is the last event that it had to wait for, so following the
causes back from the end gives the critical path.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from nki_compiler.dialects.trn import Instruction
from nki_compiler.target.costs import Cost


@dataclass(slots=True, eq=False, repr=False)
class Record:
    """One dynamic instance of an instruction."""

    op: Instruction
    cost: Cost
    start: float
    free: float
    """When its engine can start the next instruction."""
    done: float
    cause: Signal | None
    stall: str | None
    """Why it started later than its engine was free: "wait", "port" or "peer"."""


@dataclass(slots=True, eq=False, repr=False)
class DmaSlice:
    """A time slice in which DMA engines work on one transfer. A long transfer takes several."""

    record: Record
    start: float
    end: float
    done: float
    since: float
    """When it acquired the resource that determined its end: the DMA engines, or the HBM stack."""
    cause: Signal
    hbm_bound: bool


Signal: TypeAlias = Record | DmaSlice


@dataclass(eq=False, repr=False)
class Phase:
    """Everything that runs between two barriers.

    At a barrier the engines drain and the semaphores are cleared, so a phase takes the same time whenever the streams
    take the same path through it. It is simulated once, however many trips repeat it.
    """

    records: dict[tuple[int, str], list[Record]]
    """The instructions of each (core, engine)."""
    slices: list[list[DmaSlice]]
    """The DMA time slices of each core."""
    last: Signal | None
    drained_ns: float
    """When the last engine is ready for the barrier."""
    time_ns: float
    barrier: Instruction | None
    count: int = 0
    first_ns: float = 0.0
    """When it first starts, on the kernel's clock."""


class Span(NamedTuple):
    """Consecutive runs of one phase."""

    phase: Phase
    start_ns: float
    trips: int
    omitted: Counter[Phase]
    """The runs of phases that lie between this span and the next."""


@dataclass
class Run:
    """The result of simulating one run of a kernel."""

    launch_ns: float
    time_ns: float
    phases: list[Phase] = field(default_factory=list)
    """The distinct phases, in the order in which they first run."""
    spans: list[Span] = field(default_factory=list)
    """The spans to draw. They omit skipped trips and, late in a long run, all but the first run of each phase."""
