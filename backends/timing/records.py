"""What the simulation notes as it goes. Every figure of a profile is derived from these, on demand.

Times count from the start of a phase. `cause` is whatever was last to let a thing begin, so following it from the end
gives the critical path.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from nki_compiler.dialects.trn import Instruction
from nki_compiler.target.costs import Cost


@dataclass(slots=True, eq=False, repr=False)
class Record:
    """One run of an instruction."""

    op: Instruction
    cost: Cost
    start: float
    free: float
    """When its engine goes on."""
    done: float
    cause: Signal | None
    stall: str | None
    """Why it started later than its engine was free: "wait", "port" or "peer"."""


@dataclass(slots=True, eq=False, repr=False)
class Turn:
    """A stretch in which DMA engines work on one transfer. A long transfer takes several."""

    record: Record
    start: float
    end: float
    done: float
    since: float
    """When it got what set its end: the DMA engines, or the HBM stack."""
    cause: Signal
    hbm_bound: bool


Signal: TypeAlias = Record | Turn


@dataclass(eq=False, repr=False)
class Phase:
    """All that runs between two barriers.

    The engines drain and the semaphores clear at a barrier, so a phase takes the same time whenever the streams take
    the same way through it. It is simulated once, however many trips repeat it.
    """

    records: dict[tuple[int, str], list[Record]]
    """By (core, engine)."""
    turns: list[list[Turn]]
    """By core."""
    last: Signal | None
    drained_ns: float
    """When the last engine is ready for the barrier."""
    time_ns: float
    barrier: Instruction | None
    count: int = 0
    first_ns: float = 0.0
    """When it first starts, on the kernel's clock."""


@dataclass
class Run:
    """A simulated kernel."""

    launch_ns: float
    time_ns: float
    phases: list[Phase] = field(default_factory=list)
    """In the order in which they first run."""
    spans: list[tuple[Phase, float, int]] = field(default_factory=list)
    """(phase, start, trips in a row). Skipped trips are left out, and late in a long run all but each phase's first."""
