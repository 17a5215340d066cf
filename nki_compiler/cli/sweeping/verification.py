"""`--verify`, which compares the results of a sweep's winner with those of another point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from nki_compiler.api.arrays import Array
from nki_compiler.cli.building.discovery import discovering
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.output import log, note
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.results import run_for_results
from nki_compiler.cli.sweeping.ranking import Point
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.cli.workers.task import Task
from nki_compiler.diagnostics import UNKNOWN_SITE, Diagnostic, Site
from nki_compiler.tracer.arguments import TensorSpec


@dataclass
class _Results:
    """The results of running one point, or the diagnostics that say why there are none."""

    arrays: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, TensorSpec] = field(default_factory=dict)
    site: Site = UNKNOWN_SITE
    diagnostics: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True)
class _RunTask(Task[_Results]):
    data_seed: int

    def run(self) -> _Results:
        with discovering(self.case) as discovery:
            unit = discovery.unit()
            program = unit.compile(single_target(unit.case))
            arguments, _ = fill_with_random_data(unit.arguments(program), program, self.data_seed)
            returned, written = run_for_results(program, arguments)
            return _Results(returned | written, program.arguments, unit.site)

    def failed(self, diagnostics: list[Diagnostic]) -> _Results:
        return _Results(diagnostics=diagnostics)


def verify_winner(
    winner: Point, points: Sequence[Point], data_seed: int, tolerance: Tolerance
) -> list[Diagnostic] | None:
    """Compare the winner's results with those of the first other point that has the same shapes and dtypes.

    Returns the differences, or None if there is no such point.
    """
    peers = (
        each for each in points if each.timing.time_ns is not None and each.timing.tensors == winner.timing.tensors
    )
    first = next((each for each in peers if each is not winner), None)
    if first is None:
        note("the winner was not verified: no other point that compiles has its shapes and dtypes")
        return None
    tasks = [_RunTask(point.case, data_seed) for point in (first, winner)]
    with showing_progress():
        expected, actual = (results for _, results in Executor(jobs=1).results(tasks, "verifying"))
    wrong = expected.diagnostics or actual.diagnostics
    wrong = wrong or differences(
        actual.arrays, expected.arrays.values(), actual.inputs, tolerance, f"the point {first}", actual.site
    )
    if not wrong:
        log(f"ok: the winner, {winner}, gives the results of {first}")
    return wrong
