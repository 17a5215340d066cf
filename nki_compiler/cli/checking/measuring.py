"""Reduces a profile to the figures that `nkic check` reports, and compares a time with its budget."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.checking.results import Measurement
from nki_compiler.diagnostics import Diagnostic, diagnose

if TYPE_CHECKING:
    from nki_compiler.backends.timing import Profile


def measurement_of(profile: Profile) -> Measurement:
    def peak(memory: str) -> int:
        return max(use.peak_bytes for use in profile.memory if use.memory == memory)

    instructions = sum(use.instructions for use in profile.engines if use.engine != "dma")
    return Measurement(profile.time_ns, instructions, peak("sbuf"), peak("psum"))


def line_times(profile: Profile) -> dict[tuple[str, int], float]:
    """The time on the critical path by file and line. A call's line includes the time inside the call."""
    times: defaultdict[tuple[str, int], float] = defaultdict(float)
    for each in profile.lines:
        for place in {(site.file, site.line) for site in (each.site, *each.site.callers())}:
            times[place] += each.time_ns
    return dict(times)


def budget_errors(built: BuiltProgram, spent_us: float, budget_us: float) -> list[Diagnostic]:
    if spent_us <= budget_us:
        return []
    program = built.program
    message = f"`{program.name}` takes {spent_us:,.2f} us on {program.target}, and its budget is {budget_us:,g} us"
    notes = [f"that is {spent_us / budget_us - 1:.1%} over; the budget is set at {built.unit.case.site}"]
    return [diagnose("over-budget", built.unit.site, message, notes=notes)]
