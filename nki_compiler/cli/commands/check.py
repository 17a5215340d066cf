"""`nkic check` reports the errors and warnings of files and folders, for people and for CI."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

import click

from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.checking.plan import CheckPlan
from nki_compiler.cli.checking.task import CallResult, CheckResult, CheckTask
from nki_compiler.cli.errors import CommandError, exit_status
from nki_compiler.cli.options import kernel_options, worker_options
from nki_compiler.cli.output import emit, log, note, pluralize, print_diagnostics
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.text import short_path

_NAMED_CALLS = 3


@click.command("check", short_help="Report every error and warning of kernels.")
@click.argument("paths", nargs=-1, metavar="[PATH[:KERNEL]]...")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "github", "sarif"]),
    default="text",
    help="The output format. Text goes to stderr, and the others to stdout.",
)
@click.option("-W", "warnings", type=click.Choice(["error"]), help="Treat warnings as errors.")
@worker_options
@kernel_options(several_targets=True)
def command(
    paths: tuple[str, ...],
    output_format: str,
    warnings: str | None,
    jobs: int | None,
    scheduler: str | None,
    timeout: float | None,
    selection: Selection,
) -> int:
    """Report every error and warning of the kernels in files and folders.

    A kernel's arguments are those of -a, or of its cases in a config file. With neither, its file runs as a script,
    and each call that it makes is checked. Checking a file runs its Python.
    """

    def run(tasks: Sequence[CheckTask]) -> list[CheckResult]:
        with closing(Executor(jobs, scheduler, timeout).results(tasks, "checking")) as finished:
            return [result for _, result in sorted(finished, key=lambda pair: pair[0])]

    try:
        with showing_progress():
            results = CheckPlan(selection, run).check(paths or ["."])
    except CommandError as error:
        results = [CheckResult(diagnostics=[error.diagnostic])]
    call_results = [call_result for result in results for call_result in result.call_results]
    others = [each for result in results for each in result.diagnostics]
    if warnings == "error":
        others = _as_errors(others)
        call_results = [replace(each, diagnostics=_as_errors(each.diagnostics)) for each in call_results]
    found = _merged(call_results, others)
    _report(found, output_format)
    for text in dict.fromkeys(text for result in results for text in result.notes):
        note(text)
    _log_summary(call_results, found)
    return exit_status(found)


def _as_errors(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [
        each
        if each.severity == "error"
        else replace(each, severity="error", notes=(*each.notes, "-W error makes it an error"))
        for each in diagnostics
    ]


def _merged(call_results: Sequence[CallResult], others: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Merge equal diagnostics, and add notes that list the calls and targets that had each one."""
    merged: dict[object, tuple[Diagnostic, dict[str, dict[str, None]]]] = {}
    for call_result, diagnostics in [*((each, each.diagnostics) for each in call_results), (None, others)]:
        for each in diagnostics:
            key = (each.code, each.file, each.line, each.column, each.message, each.calls)
            _, calls = merged.setdefault(key, (each, {}))
            if call_result is not None and call_result.target:
                calls.setdefault(call_result.call, {})[call_result.target] = None
    found = []
    for diagnostic, calls in merged.values():
        notes = [f"found in {call} for {', '.join(targets)}" for call, targets in calls.items()]
        if len(notes) > _NAMED_CALLS:
            notes[_NAMED_CALLS:] = [f"and in {pluralize(len(notes) - _NAMED_CALLS, 'more call')}"]
        found.append(replace(diagnostic, notes=(*diagnostic.notes, *notes)))
    return found


def _report(found: Sequence[Diagnostic], output_format: str) -> None:
    if output_format == "text":
        print_diagnostics(found)
    elif output_format == "sarif":
        from nki_compiler.diagnostics.sarif import render_sarif

        emit(render_sarif(found))
    else:
        from nki_compiler.diagnostics.formats import render_github, render_json

        if text := render_json(found) if output_format == "json" else render_github(found):
            emit(text)


def _log_summary(call_results: Sequence[CallResult], found: Sequence[Diagnostic]) -> None:
    """Print a line for each call that was checked, then the totals."""
    lines: dict[tuple[bool, str, str], dict[str, None]] = {}
    for each in call_results:
        target = each.target + (f" ({each.time})" if each.time else "")
        lines.setdefault((bool(exit_status(each.diagnostics)), each.file, each.call), {})[target] = None
    for (failed, file, call), targets in lines.items():
        on = f" for {', '.join(targets)}" if any(targets) else ""
        log(f"{'FAILED' if failed else 'ok':6} {short_path(file)}:{call}{on}")
    calls = len({key[1:] for key in lines})
    errors = sum(each.severity == "error" for each in found)
    log(
        f"checked {pluralize(calls, 'call')}: {pluralize(errors, 'error')}, {pluralize(len(found) - errors, 'warning')}"
    )
