"""Cores as coroutines, for the backends that run each core as one sequence.

On the device the cores start together and go at the same pace, and real kernels count on it: each zeroes half of an
output, and much later scatters into all of it, with no barrier. So the cores take turns at their stores to shared
memory. A core gives way before its store, not after, so that a load with no barrier before it still comes too early.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nki_compiler.backends.faults import fault, unequal_trips
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.diagnostics import UNKNOWN_SITE, DeviceError, Site
from nki_compiler.target.forms import Form


class Wait(NamedTuple):
    """What a core yields: it stands at the edge of a loop, at an exchange, or with neither at a `core_barrier`."""

    site: Site
    edge: int | None = None
    exchange: Exchange | None = None
    gives_way: bool = False
    """It waits for nothing, and only lets the other core catch up."""

    @property
    def is_over(self) -> bool:
        return self.gives_way or (self.exchange is not None and self.exchange.is_matched)


YIELD = Wait(UNKNOWN_SITE, gives_way=True)


def yields_before(form: Form) -> bool:
    """Whether a core gives way before an instruction."""
    return bool(form.written) and form.written[0] and form.accesses[0].memory == "shared_hbm"


def run_cores(cores: Sequence[Iterator[Wait]]) -> None:
    """Run every core to its end. Raises DeviceError where the device would hang."""
    waits = [next(core, None) for core in cores]
    while any(waits):
        free = [number for number, wait in enumerate(waits) if wait and wait.is_over]
        if not free and all(wait and not wait.exchange for wait in waits):
            free = list(range(len(cores))) if len({wait.edge for wait in waits if wait}) == 1 else []
        if not free:
            raise _stuck(waits)
        for number in free:
            waits[number] = next(cores[number], None)


def _stuck(waits: Sequence[Wait | None]) -> DeviceError:
    def describe(core: int) -> str:
        wait = waits[core]
        if wait is None:
            return f"core {core} has ended"
        if wait.exchange:
            return f"{wait.exchange.describe()} at {wait.site}"
        return f"core {core} waits at {'a core_barrier' if wait.edge is None else 'a loop edge'} at {wait.site}"

    standing = [(core, wait) for core, wait in enumerate(waits) if wait]
    for core, wait in standing:
        if wait.edge is not None and wait.edge % 2:
            return unequal_trips(wait.site, core, describe(len(waits) - 1 - core))
    return fault("deadlock", standing[0][1].site, f"deadlock: {', and '.join(map(describe, range(len(waits))))}")
