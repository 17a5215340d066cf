"""The run-time errors that the backends share, so that all of them use the same wording."""

from __future__ import annotations

from collections.abc import Iterable

from nki_compiler.diagnostics import DeviceError, Site, diagnose
from nki_compiler.diagnostics.progress import advance
from nki_compiler.dialects.trn.cfg import ControlFlowGraph
from nki_compiler.target.limits import Limits

_PROGRESS_STEPS = 8192


def fault(code: str, site: Site, message: str, notes: Iterable[str] = ()) -> DeviceError:
    return DeviceError(diagnose(code, site, message, notes=notes))


def division_by_zero(site: Site, dividend: int) -> DeviceError:
    return fault("division-by-zero", site, f"the scalar {dividend} is divided by zero")


def unequal_trips(site: Site, core: int, other: str) -> DeviceError:
    """The error for `core`, which waits at a barrier of the loop at `site`. `other` says where the other core is."""
    message = f"the two cores run different trip counts: core {core} waits at the edge of this loop, but {other}"
    return fault("unequal-trip-counts", site, message)


def outside_group(site: Site) -> DeviceError:
    return fault("replica-group", site, "no list of the replica group holds the rank that makes this call")


def check_labels(graph: ControlFlowGraph) -> None:
    """Raise `invalid-program` if a branch jumps to a label that does not exist."""
    for block in graph.blocks:
        if (op := block.branch) and block.target is None:
            message = f"the {op.form.engine} stream has no label {op.form.options['target']!r}"
            raise fault("invalid-program", op.site, message)


class StepCounter:
    """Counts the instructions of a run, reports progress, and stops loops that exceed `Limits.max_steps`."""

    def __init__(self, limits: Limits, total: int | None = None) -> None:
        self._limit = limits.max_steps
        self._total = total
        self._in_loops = self._expected = self._done = self._shown = 0

    def expect(self, steps: int, loop: Site) -> None:
        """Announce instructions that a loop is certain to run, to refuse it at once if they would pass the limit."""
        self._expected += steps
        if self._expected > self._limit:
            message = f"this loop takes the run to at least {self._expected:,} instructions inside device loops"
            raise fault("step-limit", loop, f"{message}, and the limit is {self._limit:,}")

    def count(self, steps: int, loop: Site | None) -> None:
        """Add `steps` instructions. `loop` is the site of the innermost loop around them, if there is one."""
        self._done += steps
        if self._done >= self._shown + _PROGRESS_STEPS:
            self._shown = self._done
            advance("running", self._done, self._total)
        if loop is not None:
            self._in_loops += steps
            if self._in_loops > self._limit:
                message = f"this loop has not ended after {self._limit:,} instructions inside device loops"
                raise fault("step-limit", loop, message)
