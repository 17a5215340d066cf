"""The task of `nkic test`. It checks one case, runs it under the sanitizer and compares it with its reference."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.building.units import CompilationUnit
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.checking.results import CallResult, CheckMode, CheckResult
from nki_compiler.cli.checking.task import CheckTask
from nki_compiler.cli.errors import exit_status
from nki_compiler.cli.running.comparison import Tolerance
from nki_compiler.cli.running.verdict import run_and_compare
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.pipeline import Goal


@dataclass(frozen=True)
class _TestTask(CheckTask):
    tolerance: Tolerance = field(default_factory=Tolerance)

    def goal(self, unit: CompilationUnit, target: str | None) -> Goal:
        return Goal.COMPLETE

    def examine(self, built: BuiltProgram, call_result: CallResult, notes: list[str]) -> None:
        call_result.diagnostics += run_and_compare(built, self.mode.data_seed, self.tolerance).diagnostics
        if built.unit.case.expect is None:
            call_result.remarks.append("no reference")
        if not exit_status(call_result.diagnostics):
            super().examine(built, call_result, notes)


def run_cases(cases: Sequence[Case], mode: CheckMode, tolerance: Tolerance, executor: Executor) -> list[CheckResult]:
    """The result of testing each case, in order."""
    with closing(executor.results([_TestTask(case, mode, tolerance=tolerance) for case in cases], "testing")) as done:
        results = dict(done)
    return [replace(results[position], case=case) for position, case in enumerate(cases)]
