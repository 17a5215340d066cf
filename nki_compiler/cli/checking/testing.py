"""The task of `nkic test`. It checks one case, runs it under the sanitizer and compares it with its reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from nki_compiler.api.program import Program
from nki_compiler.cli.building.discovery import Discovery
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.building.units import CompilationUnit
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.checking.checker import Checker
from nki_compiler.cli.checking.execution import with_cases
from nki_compiler.cli.checking.results import CallResult, CheckMode, CheckResult
from nki_compiler.cli.checking.task import CheckTask
from nki_compiler.cli.errors import exit_status
from nki_compiler.cli.running.comparison import Tolerance
from nki_compiler.cli.running.verdict import run_and_compare
from nki_compiler.cli.workers.executor import Executor


class _Tester(Checker):
    def __init__(self, discovery: Discovery, mode: CheckMode, tolerance: Tolerance) -> None:
        super().__init__(discovery, mode)
        self.tolerance = tolerance

    def needs_schedule(self, unit: CompilationUnit, target: str | None) -> bool:
        return True

    def examine(self, unit: CompilationUnit, program: Program, call_result: CallResult) -> None:
        built = BuiltProgram(unit, program, unit.arguments(program), self.discovery.loader)
        call_result.diagnostics += run_and_compare(built, self.mode.data_seed, self.tolerance).diagnostics
        if unit.case.expect is None:
            call_result.remarks.append("no reference")
        if not exit_status(call_result.diagnostics):
            super().examine(unit, program, call_result)


@dataclass(frozen=True)
class _TestTask(CheckTask):
    tolerance: Tolerance = field(default_factory=Tolerance)

    def new_checker(self, discovery: Discovery) -> Checker:
        return _Tester(discovery, self.mode, self.tolerance)


def run_cases(cases: Sequence[Case], mode: CheckMode, tolerance: Tolerance, executor: Executor) -> list[CheckResult]:
    """The result of testing each case, in order."""
    return with_cases(executor.run([_TestTask(case, mode, tolerance=tolerance) for case in cases], "testing"), cases)
