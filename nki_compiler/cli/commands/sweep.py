"""`nkic sweep` times a kernel over a grid of constants, shapes and targets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import click

from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_KERNEL_ERROR, EXIT_OK, exit_status
from nki_compiler.cli.options import data_seed_option, kernel_options, tolerance_options, worker_options
from nki_compiler.cli.output import emit, note, pluralize, print_diagnostics
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.comparison import Tolerance
from nki_compiler.cli.sweeping.grid import grid
from nki_compiler.cli.sweeping.journal import Journal
from nki_compiler.cli.sweeping.ranking import Point, axes_without_effect, json_text, ranked, table
from nki_compiler.cli.sweeping.task import SweepTask, Timing
from nki_compiler.cli.sweeping.verification import verify_winner
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.diagnostics import Diagnostic

_NAMED_POINTS = 4


@click.command("sweep", short_help="Time a kernel over a grid of values, and rank them.")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option(
    "-p",
    "--param",
    "axes",
    multiple=True,
    metavar="NAME=V1,V2,...",
    help="Values of a parameter, a constant of the file, a name in an -a expression, `target` or `lnc`.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option("--verify", is_flag=True, help="Run the fastest point under the sanitizer, and check its results.")
@tolerance_options
@data_seed_option
@click.option("--fresh", is_flag=True, help="Do not resume an interrupted sweep.")
@worker_options
@kernel_options(several_targets=True)
def command(
    kernel: str,
    axes: tuple[str, ...],
    as_json: bool,
    verify: bool,
    rtol: float | None,
    atol: float | None,
    data_seed: int,
    fresh: bool,
    jobs: int | None,
    scheduler: str | None,
    timeout: float | None,
    selection: Selection,
) -> int:
    """Compile and time a kernel at every point of a grid, and rank the points.

    An interrupted sweep resumes when it is run again.
    """
    case = selection.single_case(kernel)
    tasks = [SweepTask(each, data_seed) for each in grid(case, axes, selection.settings.targets)]
    journal = Journal(case, is_remote=scheduler is not None)
    if fresh:
        journal.discard()
    timings = _timings(tasks, journal, Executor(jobs, scheduler, timeout))
    points = [Point(task.case, timing) for task, timing in zip(tasks, timings)]
    found = _merged(points)
    print_diagnostics(found)
    for text in dict.fromkeys(text for timing in timings for text in timing.notes):
        note(text)
    order = ranked(points)
    has_winner = order[0].timing.time_ns is not None
    for name in axes_without_effect(points) if has_winner else ():
        note(f"the value of `{name}` makes no difference to the time; if it should, check that it reaches the kernel")
    verified = None
    if verify and has_winner:
        findings, verified = verify_winner(order[0], points, data_seed, Tolerance(rtol, atol))
        print_diagnostics(findings)
    emit(json_text(case, order, verified) if as_json else table(order))
    is_incomplete = any(each.code == "worker-lost" for each in found)
    if not is_incomplete:
        journal.discard()
    # A point that does not compile is a normal result of a sweep, so it does not fail the command.
    if (status := exit_status(found)) > EXIT_KERNEL_ERROR:
        return status
    return EXIT_KERNEL_ERROR if verified is False or is_incomplete or not has_winner else EXIT_OK


def _timings(tasks: list[SweepTask], journal: Journal, executor: Executor) -> list[Timing]:
    known = [journal.load(task) for task in tasks]
    if resumed := sum(timing is not None for timing in known):
        note(f"resuming: {resumed} of {pluralize(len(tasks), 'point')} already timed")
    with showing_progress():
        return executor.run(tasks, "sweeping", known, lambda position, timing: journal.record(tasks[position], timing))


def _merged(points: Sequence[Point]) -> list[Diagnostic]:
    """Merge equal diagnostics, and add a note that lists the points that had each one."""
    where: dict[Diagnostic, list[str]] = {}
    for point in points:
        for diagnostic in point.timing.diagnostics:
            where.setdefault(diagnostic, []).append(str(point))
    found = []
    for diagnostic, names in where.items():
        more = f"; and {len(names) - _NAMED_POINTS} more" * (len(names) > _NAMED_POINTS)
        at = "every point" if len(names) == len(points) > 1 else "; ".join(names[:_NAMED_POINTS]) + more
        found.append(replace(diagnostic, notes=(*diagnostic.notes, f"found at {at}")))
    return found
