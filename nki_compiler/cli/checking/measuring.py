"""Times a checked call: it reduces the profile to the figures that are reported, and enforces the time budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from nki_compiler.api.program import Program
from nki_compiler.cli.building.units import CompilationUnit
from nki_compiler.cli.checking.results import CallResult, CheckMode, Measurement
from nki_compiler.cli.running.data import profile_of
from nki_compiler.diagnostics import DeviceError, diagnose

if TYPE_CHECKING:
    from nki_compiler.backends.timing import Profile


def measure(
    unit: CompilationUnit, program: Program, mode: CheckMode, call_result: CallResult, note: Callable[[str], None]
) -> None:
    """Profile the program if the mode or a budget asks for that, and add the figures to `call_result`."""
    budget = unit.case.budget_us(program.target)
    is_required = mode.measure or budget is not None
    if not (is_required or mode.by_line):
        return
    try:
        profile = profile_of(program, unit.arguments(program), mode.data_seed, note)
    except DeviceError:
        if is_required:
            raise
        return  # random data may make a correct kernel fault
    spent = profile.time_ns / 1e3
    call_result.measurement = _measurement_of(profile)
    call_result.remarks.append(f"{spent:,.2f}{f' of {budget:,g}' if budget else ''} us")
    if budget is not None and spent > budget:
        message = f"`{program.name}` takes {spent:,.2f} us on {program.target}, and its budget is {budget:,g} us"
        notes = [f"that is {spent / budget - 1:.1%} over; the budget is set at {unit.case.site}"]
        call_result.diagnostics.append(diagnose("over-budget", unit.site, message, notes=notes))
    if mode.by_line:
        call_result.line_times_ns = _line_times(profile)


def _measurement_of(profile: Profile) -> Measurement:
    def peak(memory: str) -> int:
        return max(use.peak_bytes for use in profile.memory if use.memory == memory)

    instructions = sum(use.instructions for use in profile.engines if use.engine != "dma")
    return Measurement(profile.time_ns, instructions, peak("sbuf"), peak("psum"))


def _line_times(profile: Profile) -> dict[tuple[str, int], float]:
    """The time on the critical path by file and line. A call's line includes the time inside the call."""
    times: defaultdict[tuple[str, int], float] = defaultdict(float)
    for each in profile.lines:
        for place in {(site.file, site.line) for site in (each.site, *each.site.callers())}:
            times[place] += each.time_ns
    return dict(times)
