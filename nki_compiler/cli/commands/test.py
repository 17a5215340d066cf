"""`nkic test` runs each case under the sanitizer, and compares its results with those of its reference."""

from __future__ import annotations

from collections.abc import Sequence

import click

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.checking.options import report_options
from nki_compiler.cli.checking.plan import CheckPlan
from nki_compiler.cli.checking.report import Reporter
from nki_compiler.cli.checking.results import CheckMode, CheckResult
from nki_compiler.cli.checking.testing import run_cases
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.options import data_seed_option, kernel_options, tolerance_options, worker_options
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.comparison import Tolerance
from nki_compiler.cli.workers.executor import Executor


@click.command("test", short_help="Run each case under the sanitizer, and check its results.")
@click.argument("paths", nargs=-1, metavar="[PATH[:KERNEL]]...")
@report_options
@tolerance_options
@data_seed_option
@worker_options
@kernel_options(several_targets=True)
def command(
    paths: tuple[str, ...],
    reporter: Reporter,
    rtol: float | None,
    atol: float | None,
    data_seed: int,
    jobs: int | None,
    scheduler: str | None,
    timeout: float | None,
    selection: Selection,
) -> int:
    """Run the configured cases of files and folders under the sanitizer, on each of their targets.

    PATH defaults to the current folder. A case is a [[case]] table in nkic.toml. If it names a reference function with
    `expect`, the results are compared with that function's.

    Testing a file runs its Python.
    """

    def run(cases: Sequence[Case]) -> list[CheckResult]:
        mode = CheckMode(measure=reporter.output_format == "markdown", data_seed=data_seed)
        return run_cases(cases, mode, Tolerance(rtol, atol), Executor(jobs, scheduler, timeout))

    try:
        with showing_progress():
            results = CheckPlan(selection, run).test(paths or ["."])
    except CommandError as error:
        results = [CheckResult(diagnostics=[error.diagnostic])]
    return reporter.report(results, "tested")
