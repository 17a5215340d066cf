"""Runs cores as coroutines, for the backends that execute each core as one sequence.

On the device the cores start together and run at the same pace, and real kernels rely on that: each core zeroes half of
an output and much later scatters into all of it, with no barrier in between. To model this, a core yields to the other
at every store to shared memory. It yields before the store and not after it, so that a load that lacks a barrier still
reads stale data.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nki_compiler.backends.faults import fault, unequal_trips
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.diagnostics import UNKNOWN_SITE, DeviceError, Site
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.forms import Form


class Wait(NamedTuple):
    """The synchronization point at which a core is suspended.

    It is a loop barrier, a `sendrecv` exchange, a voluntary yield or, if none of these fields is set, a `core_barrier`.
    """

    site: Site
    barrier: BarrierRole | None = None
    exchange: Exchange | None = None
    is_yield: bool = False
    """Whether the core waits for nothing and only lets the other core catch up."""

    @property
    def can_resume(self) -> bool:
        return self.is_yield or (self.exchange is not None and self.exchange.is_matched)


YIELD = Wait(UNKNOWN_SITE, is_yield=True)


def yields_before(form: Form) -> bool:
    """Whether a core yields before this instruction, which is so for stores to shared HBM."""
    return bool(form.written) and form.written[0] and form.accesses[0].memory == "shared_hbm"


def run_cores(cores: Sequence[Iterator[Wait]]) -> None:
    """Run every core to its end. Raises DeviceError where the device would hang."""
    waits = [next(core, None) for core in cores]
    while any(waits):
        ready = [number for number, wait in enumerate(waits) if wait and wait.can_resume]
        if not ready and all(wait and not wait.exchange for wait in waits):
            ready = list(range(len(cores))) if len({wait.barrier for wait in waits if wait}) == 1 else []
        if not ready:
            raise _deadlock(waits)
        for number in ready:
            waits[number] = next(cores[number], None)


def _deadlock(waits: Sequence[Wait | None]) -> DeviceError:
    def describe(core: int) -> str:
        wait = waits[core]
        if wait is None:
            return f"core {core} has ended"
        if wait.exchange:
            return f"{wait.exchange.describe()} at {wait.site}"
        return f"core {core} waits at {'a core_barrier' if wait.barrier is None else 'a loop edge'} at {wait.site}"

    blocked = [(core, wait) for core, wait in enumerate(waits) if wait]
    for core, wait in blocked:
        if wait.barrier is not None and wait.barrier.is_latch:
            return unequal_trips(wait.site, core, describe(len(waits) - 1 - core))
    return fault("deadlock", blocked[0][1].site, f"deadlock: {', and '.join(map(describe, range(len(waits))))}")
