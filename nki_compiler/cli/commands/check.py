"""`nkic check` reports the errors and warnings of files and folders, for people and for CI."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.checking.baseline import Comparison, read_baseline, write_baseline
from nki_compiler.cli.checking.execution import CheckCache, check_cases
from nki_compiler.cli.checking.options import report_options
from nki_compiler.cli.checking.plan import CheckPlan
from nki_compiler.cli.checking.report import Reporter
from nki_compiler.cli.checking.results import CheckMode, CheckResult
from nki_compiler.cli.errors import EXIT_OK, CommandError
from nki_compiler.cli.options import NumberRange, kernel_options, worker_options
from nki_compiler.cli.output import note
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.workers.executor import Executor

_FILE = click.Path(path_type=Path)


@click.command("check", short_help="Report every error and warning of kernels.")
@click.argument("paths", nargs=-1, metavar="[PATH[:KERNEL]]...")
@report_options
@click.option("--save-baseline", type=_FILE, metavar="FILE", help="Save each call's time, instructions and memory.")
@click.option("--baseline", "baseline_file", type=_FILE, metavar="FILE", help="Compare each call with this baseline.")
@click.option(
    "--max-slowdown",
    type=NumberRange(min=0),
    metavar="PERCENT",
    help="Fail if a call is slower than in the baseline by more than this.",
)
@click.option("--no-cache", is_flag=True, help="Do not read or write the cache of results.")
@worker_options
@kernel_options(several_targets=True)
def command(
    paths: tuple[str, ...],
    reporter: Reporter,
    save_baseline: Path | None,
    baseline_file: Path | None,
    max_slowdown: float | None,
    no_cache: bool,
    jobs: int | None,
    scheduler: str | None,
    timeout: float | None,
    selection: Selection,
) -> int:
    """Report every error and warning of the kernels in files and folders.

    PATH defaults to the current folder. A kernel's arguments come from -a, or from its [[case]] tables in nkic.toml.
    With neither, its file or its pytest tests are run, and each call that they make is checked.

    Checking a file runs its Python.
    """
    if max_slowdown is not None and baseline_file is None:
        raise CommandError("bad-option", "--max-slowdown needs a baseline", help="add --baseline FILE")
    measure = bool(save_baseline or baseline_file) or reporter.output_format == "markdown"
    cache = None if no_cache or scheduler is not None else CheckCache()  # a cluster's packages cannot be tracked

    def run(cases: Sequence[Case]) -> list[CheckResult]:
        return check_cases(cases, CheckMode(measure), Executor(jobs, scheduler, timeout), cache)

    try:
        baseline = None if baseline_file is None else read_baseline(baseline_file)
        with showing_progress():
            results = CheckPlan(selection, run).check(paths or ["."])
    except CommandError as error:
        baseline, results = None, [CheckResult(diagnostics=[error.diagnostic])]
    comparison = Comparison.of(results, baseline)
    comparison.annotate(max_slowdown)
    status = reporter.report(results, "checked", comparison)
    if save_baseline is not None:
        if status == EXIT_OK or (comparison.measured and not save_baseline.exists()):
            write_baseline(comparison.measured, save_baseline)
        else:
            note(f"{save_baseline} was not written, because the check failed")
    return status
