"""The task that times one point of a sweep."""

from __future__ import annotations

from dataclasses import dataclass, field

from nki_compiler.cli.building.discovery import discovering
from nki_compiler.cli.caching.dependencies import Dependencies
from nki_compiler.cli.caching.recording import recording
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.errors import CommandError, diagnostics_of
from nki_compiler.cli.running.data import profile_of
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
    dependencies: Dependencies | None = None

    @property
    def all_diagnostics(self) -> list[Diagnostic]:
        return self.diagnostics


@dataclass(frozen=True)
class SweepTask(Task[Timing]):
    data_seed: int

    def run(self) -> Timing:
        timing = Timing()
        with discovering(self.case) as discovery, recording(self.case.settings.data_files) as timing.dependencies:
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
        return timing

    def failed(self, diagnostics: list[Diagnostic]) -> Timing:
        return Timing(diagnostics=diagnostics)
