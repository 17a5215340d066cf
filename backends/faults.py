"""The faults of a run, worded once for both backends."""

from __future__ import annotations

from collections.abc import Iterable

from nki_compiler.diagnostics import DeviceError, Site, diagnose
from nki_compiler.diagnostics.progress import advance
from nki_compiler.target.limits import Limits

_PROGRESS_STEPS = 8192


def fault(code: str, site: Site, message: str, notes: Iterable[str] = ()) -> DeviceError:
    return DeviceError(diagnose(code, site, message, notes=notes))


def division_by_zero(site: Site, dividend: int) -> DeviceError:
    return fault("division-by-zero", site, f"the scalar {dividend} is divided by zero")


def unequal_trips(site: Site, core: int, other: str) -> DeviceError:
    """`core` stands at the edge of the loop at `site`, and `other` says where its peer is."""
    message = f"the two cores run different trip counts: core {core} waits at the edge of this loop, but {other}"
    return fault("unequal-trip-counts", site, message)


class StepCounter:
    """Counts the instructions of a run, shows progress, and ends loops that pass `Limits.max_steps`."""

    def __init__(self, limits: Limits, total: int | None = None) -> None:
        self._limit = limits.max_steps
        self._total = total
        self._in_loops = self._done = self._shown = 0

    def count(self, steps: int, loop: Site | None) -> None:
        """`loop` is the innermost loop that holds these instructions, if there is one."""
        self._done += steps
        if self._done >= self._shown + _PROGRESS_STEPS:
            self._shown = self._done
            advance("running", self._done, self._total)
        if loop is not None:
            self._in_loops += steps
            if self._in_loops > self._limit:
                message = f"this loop has not ended after {self._limit:,} instructions inside device loops"
                raise fault("step-limit", loop, message)
