"""Runs cores as coroutines, for the backends that execute each core as one sequence.

On the device the cores start together and run at the same pace, and real kernels rely on that: each core zeroes half of
an output and much later scatters into all of it, with no barrier in between. To model this, a core yields to the other
at every store to shared memory. It yields before the store and not after it, so that a load that lacks a barrier still
reads stale data.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from nki_compiler.backends.faults import fault, unequal_trips
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.ranks import Rank
from nki_compiler.backends.runtime.rendezvous import Party, Rendezvous
from nki_compiler.diagnostics import DeviceError
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.forms import Form


class Barrier(Party):
    """One core's side of a point that all `cores` of a rank must reach. Creating it announces the core's arrival.

    `kind` is the role of a loop barrier, or the name of any other barrier. `op` is of either dialect.
    """

    def __init__(
        self, rank: Rank, core: int, cores: int, kind: BarrierRole | str, op: Any, execution: Execution | None = None
    ) -> None:
        self.core, self.kind, self.site = core, kind, op.site
        self.rendezvous: Rendezvous[tuple[Any, Execution | None]]
        """The op and the operands of each core."""
        self.rendezvous = rank.table.arrive(kind, cores, core, (op, execution))

    @property
    def is_matched(self) -> bool:
        return self.rendezvous.is_complete

    @property
    def ops(self) -> list[Any]:
        return [op for op, _ in self.rendezvous.in_order()]

    def describe(self) -> str:
        return f"core {self.core} waits at a {self.kind if isinstance(self.kind, str) else 'loop edge'}"


class _Yield(Party):
    @property
    def is_matched(self) -> bool:
        return True


YIELD = _Yield()
"""A `Party` that is always matched. A core yields it to let the other cores catch up."""


def yields_before(form: Form) -> bool:
    """Whether a core yields before this instruction, which is so for stores to shared HBM."""
    return any(written and access.memory == "shared_hbm" for access, written in zip(form.accesses, form.written))


def run_cores(cores: Sequence[Iterator[Party]]) -> Iterator[None]:
    """Run every core of a rank to its end, and yield whenever the rank is blocked on another rank.

    Raises DeviceError where the rank would hang whatever the others do.
    """
    waits = [next(core, None) for core in cores]
    while any(waits):
        ready = [number for number, wait in enumerate(waits) if wait and wait.is_matched]
        for number in ready:
            waits[number] = next(cores[number], None)
        if not ready:
            if not any(wait and wait.CROSSES_RANKS for wait in waits):
                raise _deadlock(waits)
            yield


def _deadlock(waits: Sequence[Party | None]) -> DeviceError:
    states = [
        f"{wait.describe()} at {wait.site}" if wait else f"core {core} has ended" for core, wait in enumerate(waits)
    ]
    blocked = [(core, wait) for core, wait in enumerate(waits) if wait]
    for core, wait in blocked:
        if isinstance(wait, Barrier) and isinstance(wait.kind, BarrierRole) and wait.kind.is_latch:
            return unequal_trips(wait.site, core, ", and ".join(states[:core] + states[core + 1 :]))
    return fault("deadlock", blocked[0][1].site, f"deadlock: {', and '.join(states)}")
