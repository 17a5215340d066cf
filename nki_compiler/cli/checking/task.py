"""The task of `nkic check`. It imports the compiler only when it runs, so a single task needs none in the parent."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nki_compiler.cli.checking.results import CheckMode, CheckResult
from nki_compiler.cli.workers.task import Task
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.text import short_path

if TYPE_CHECKING:
    from nki_compiler.cli.building.discovery import Discovery
    from nki_compiler.cli.checking.checker import Checker


@dataclass(frozen=True)
class CheckTask(Task[CheckResult]):
    """Checks one case. With `records_dependencies`, its result can be cached."""

    mode: CheckMode
    records_dependencies: bool = False

    def run(self) -> CheckResult:
        from nki_compiler.cli.building.discovery import discovering
        from nki_compiler.cli.caching.recording import recording

        recorder = recording(self.case.settings.data_files) if self.records_dependencies else nullcontext()
        with discovering(self.case) as discovery:
            checker = self.new_checker(discovery)
            with recorder as dependencies:
                result = checker.check()
        result.dependencies = dependencies
        if dependencies is not None and dependencies.untracked:
            result.notes.append(f"{short_path(self.case.file)} is checked on every run, as it {dependencies.untracked}")
        return result

    def new_checker(self, discovery: Discovery) -> Checker:
        from nki_compiler.cli.checking.checker import Checker

        return Checker(discovery, self.mode)

    def failed(self, diagnostics: list[Diagnostic]) -> CheckResult:
        return CheckResult(diagnostics=diagnostics)
