"""`--verify`, which sanitizes a sweep's winner, and compares its results with the reference or with another point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nki_compiler.api.arrays import Array
from nki_compiler.cli.building.discovery import discovering
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.errors import exit_status
from nki_compiler.cli.output import log, note
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.verdict import run_and_compare
from nki_compiler.cli.sweeping.ranking import Point
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.cli.workers.task import Task
from nki_compiler.diagnostics import UNKNOWN_SITE, Diagnostic, Site
from nki_compiler.tracer.arguments import TensorSpec


class Verification(NamedTuple):
    diagnostics: list[Diagnostic]
    passed: bool | None
    """None if the sanitizer found no error, but there was nothing to compare the results with."""


@dataclass
class _Run:
    """The outcome of running one point."""

    case: Case
    """The point's case, with the reference and the tolerances of the kernel's configured case."""
    diagnostics: list[Diagnostic]
    arrays: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, TensorSpec] = field(default_factory=dict)
    site: Site = UNKNOWN_SITE


@dataclass(frozen=True)
class _RunTask(Task[_Run]):
    data_seed: int
    tolerance: Tolerance
    sanitize: bool

    def run(self) -> _Run:
        with discovering(self.case) as discovery:
            unit = discovery.unit()
            program = unit.compile(single_target(unit.case))
            built = BuiltProgram(unit, program, unit.arguments(program), discovery.loader)
            verdict = run_and_compare(built, self.data_seed, self.tolerance, sanitize=self.sanitize)
            return _Run(unit.case, verdict.diagnostics, verdict.results, program.arguments, unit.site)

    def failed(self, diagnostics: list[Diagnostic]) -> _Run:
        return _Run(self.case, diagnostics)


def verify_winner(winner: Point, points: Sequence[Point], data_seed: int, tolerance: Tolerance) -> Verification:
    """Run the winner under the sanitizer, and compare its results.

    If the case has no reference, the first other point with the same shapes and dtypes gives the expected results.
    """

    def run(point: Point) -> _Run:
        with showing_progress():
            task = _RunTask(point.case, data_seed, tolerance, sanitize=point is winner)
            return Executor(jobs=1).run([task], "verifying")[0]

    actual = run(winner)
    found, other = actual.diagnostics, f"`{actual.case.expect}`"
    if actual.case.expect is None and not exit_status(found):
        peers = (
            each for each in points if each.timing.time_ns is not None and each.timing.tensors == winner.timing.tensors
        )
        first = next((each for each in peers if each is not winner), None)
        if first is None:
            note(
                "the winner passes the sanitizer, but its results were not verified: its case has no `expect`, "
                "and no other point that compiles has its shapes and dtypes"
            )
            return Verification(found, None)
        expected, other = run(first), str(first)
        found += expected.diagnostics or differences(
            actual.arrays,
            expected.arrays.values(),
            actual.inputs,
            tolerance.over(actual.case),
            f"the point {first}",
            actual.site,
        )
    if not exit_status(found):
        log(f"ok: the winner, {winner}, gives the results of {other}, and passes the sanitizer")
    return Verification(found, not exit_status(found))
