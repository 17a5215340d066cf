"""`nkic check`: the compiler's verdict on files and folders, for people and for CI."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

import click

from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.checking.survey import Survey
from nki_compiler.cli.checking.task import CheckTask, Outcome, Verdict
from nki_compiler.cli.faults import Fault, status_of
from nki_compiler.cli.options import kernel_options, worker_options
from nki_compiler.cli.output import counted, emit, note, say, show
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.workers.tasks import Workers
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.text import short_path

_NAMED_CALLS = 3


@click.command("check", short_help="Report every error and warning of kernels.")
@click.argument("paths", nargs=-1, metavar="[PATH[:KERNEL]]...")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "github", "sarif"]),
    default="text",
    help="Text goes to stderr, the others to stdout.",
)
@click.option("-W", "warnings", type=click.Choice(["error"]), help="Treat warnings as errors.")
@worker_options
@kernel_options(several_targets=True)
def command(
    paths: tuple[str, ...],
    form: str,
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

    def run(tasks: Sequence[CheckTask]) -> list[Outcome]:
        with closing(Workers(jobs, scheduler, timeout).results(tasks, "checking")) as results:
            return [outcome for _, outcome in sorted(results, key=lambda result: result[0])]

    try:
        with showing_progress():
            outcomes = Survey(selection, run).check(paths or ["."])
    except Fault as fault:
        outcomes = [Outcome(diagnostics=[fault.diagnostic])]
    verdicts = [verdict for outcome in outcomes for verdict in outcome.verdicts]
    others = [each for outcome in outcomes for each in outcome.diagnostics]
    if warnings == "error":
        others = _as_errors(others)
        verdicts = [replace(each, diagnostics=_as_errors(each.diagnostics)) for each in verdicts]
    found = _merged(verdicts, others)
    _report(found, form)
    for text in dict.fromkeys(text for outcome in outcomes for text in outcome.notes):
        note(text)
    _say_verdicts(verdicts, found)
    return status_of(found)


def _as_errors(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [
        each
        if each.severity == "error"
        else replace(each, severity="error", notes=(*each.notes, "-W error makes it an error"))
        for each in diagnostics
    ]


def _merged(verdicts: Sequence[Verdict], others: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Each diagnostic once, with a note of the calls and targets that gave it."""
    merged: dict[object, tuple[Diagnostic, dict[str, dict[str, None]]]] = {}
    for verdict, diagnostics in [*((each, each.diagnostics) for each in verdicts), (None, others)]:
        for each in diagnostics:
            key = (each.code, each.file, each.line, each.column, each.message, each.calls)
            _, calls = merged.setdefault(key, (each, {}))
            if verdict is not None and verdict.target:
                calls.setdefault(verdict.call, {})[verdict.target] = None
    found = []
    for diagnostic, calls in merged.values():
        notes = [f"found in {call} for {', '.join(targets)}" for call, targets in calls.items()]
        if len(notes) > _NAMED_CALLS:
            notes[_NAMED_CALLS:] = [f"and in {counted(len(notes) - _NAMED_CALLS, 'more call')}"]
        found.append(replace(diagnostic, notes=(*diagnostic.notes, *notes)))
    return found


def _report(found: Sequence[Diagnostic], form: str) -> None:
    if form == "text":
        show(found)
    elif form == "sarif":
        from nki_compiler.diagnostics.sarif import render_sarif

        emit(render_sarif(found))
    else:
        from nki_compiler.diagnostics.formats import render_github, render_json

        if text := render_json(found) if form == "json" else render_github(found):
            emit(text)


def _say_verdicts(verdicts: Sequence[Verdict], found: Sequence[Diagnostic]) -> None:
    """A line for each call that was checked, then the totals."""
    lines: dict[tuple[bool, str, str], dict[str, None]] = {}
    for each in verdicts:
        target = each.target + (f" ({each.time})" if each.time else "")
        lines.setdefault((bool(status_of(each.diagnostics)), each.file, each.call), {})[target] = None
    for (failed, file, call), targets in lines.items():
        on = f" for {', '.join(targets)}" if any(targets) else ""
        say(f"{'FAILED' if failed else 'ok':6} {short_path(file)}:{call}{on}")
    calls = len({key[1:] for key in lines})
    errors = sum(each.severity == "error" for each in found)
    say(f"checked {counted(calls, 'call')}: {counted(errors, 'error')}, {counted(len(found) - errors, 'warning')}")
