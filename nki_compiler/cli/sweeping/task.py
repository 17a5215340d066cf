"""The task that times one point of a sweep."""

from __future__ import annotations

from dataclasses import dataclass, field

from nki_compiler.cli.building.discovery import discovering
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.errors import CommandError, diagnostics_of
from nki_compiler.cli.running.data import profile_of
from nki_compiler.cli.sweeping.dependencies import recording_dependencies
from nki_compiler.cli.workers.task import Task
from nki_compiler.diagnostics import CompileError, DeviceError, Diagnostic
from nki_compiler.diagnostics.suppression import without_ignored


@dataclass
class Timing:
    """The result of timing one point. If there is no time, the diagnostics say why."""

    time_ns: float | None = None
    cycles: float | None = None
    lnc: int | None = None
    tensors: dict[str, str] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inputs: list[str] | None = None
    """The user's files that the point read, or None if the result must not be reused, as when its worker died."""


@dataclass(frozen=True)
class SweepTask(Task[Timing]):
    data_seed: int

    def run(self) -> Timing:
        timing = Timing()
        with discovering(self.case) as discovery, recording_dependencies() as inputs:
            try:
                unit = discovery.unit()
                program = unit.compile(single_target(unit.case))
                timing.lnc = program.lnc
                timing.tensors = {name: str(spec) for name, spec in program.arguments.items()}
                timing.diagnostics += program.diagnostics
                profile = profile_of(program, unit.arguments(program), self.data_seed, timing.notes.append)
                timing.time_ns, timing.cycles = profile.time_ns, profile.cycles
            except (CompileError, DeviceError, CommandError) as error:
                timing.diagnostics += diagnostics_of(error)
        timing.diagnostics = without_ignored(timing.diagnostics)
        timing.notes += discovery.notes
        # A failure to load is never reused: a missing file may have caused it, and missing files are not tracked.
        if not any(
            each.code in ("file-failed", "python-error", "cannot-read", "bad-argument") for each in timing.diagnostics
        ):
            timing.inputs = sorted(inputs | {str(self.case.file)})
        return timing

    def failed(self, diagnostics: list[Diagnostic]) -> Timing:
        return Timing(diagnostics=diagnostics)
