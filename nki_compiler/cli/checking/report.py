"""Reports the results of `nkic check` and `nkic test`: the diagnostics in the chosen format, then a summary."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nki_compiler.cli.checking.baseline import Comparison
from nki_compiler.cli.checking.results import CheckResult
from nki_compiler.cli.errors import exit_status
from nki_compiler.cli.output import emit, log, note, pluralize, print_diagnostics
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.text import short_path

FORMATS = ("text", "json", "github", "sarif", "markdown", "junit")
_NAMED_CALLS = 3


class Reporter(NamedTuple):
    """The options that decide how results are reported."""

    output_format: str
    warnings_are_errors: bool
    junit_file: Path | None

    def report(self, results: Sequence[CheckResult], verb: str, comparison: Comparison | None = None) -> int:
        """Print the results, and return the exit status. `verb` is what was done, such as "checked"."""
        if self.warnings_are_errors:
            for result in results:
                result.diagnostics = _as_errors(result.diagnostics)
                for each in result.call_results:
                    each.diagnostics = _as_errors(each.diagnostics)
        found, comparison = merged_diagnostics(results), comparison or Comparison.of(results, None)
        lines, totals = _summary(results, found, verb)
        if self.output_format in ("text", "markdown", "junit"):  # a job's log should show them too
            print_diagnostics(found)
        if text := _render(self.output_format, results, found, comparison, totals):
            emit(text)
        for text in dict.fromkeys([*(text for result in results for text in result.notes), *comparison.notes()]):
            note(text)
        log("\n".join([*lines, totals]))
        if self.junit_file is not None:
            emit(_render("junit", results, found, comparison, totals), self.junit_file)
        return exit_status(found)


def _render(
    output_format: str, results: Sequence[CheckResult], found: list[Diagnostic], comparison: Comparison, totals: str
) -> str:
    match output_format:
        case "json":
            from nki_compiler.diagnostics.formats import as_json

            cases = (
                {"cases": [row.as_json() for row in comparison.rows]}
                if comparison.measured or comparison.baseline is not None
                else {}
            )
            return json.dumps({"diagnostics": [as_json(each) for each in found], **cases}, indent=2)
        case "github":
            from nki_compiler.diagnostics.formats import render_github

            return render_github(found)
        case "sarif":
            from nki_compiler.diagnostics.sarif import render_sarif

            return render_sarif(found)
        case "markdown":
            from nki_compiler.cli.checking.markdown import render_markdown

            return render_markdown(comparison, found, totals)
        case "junit":
            from nki_compiler.cli.checking.junit import render_junit

            return render_junit(results)
    return ""


def _as_errors(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [
        each
        if each.severity == "error"
        else replace(each, severity="error", notes=(*each.notes, "-W error makes it an error"))
        for each in diagnostics
    ]


def _merge_key(diagnostic: Diagnostic, message: str) -> object:
    from nki_compiler.diagnostics.catalogue import is_once_per_file

    if is_once_per_file(diagnostic.code):
        return diagnostic.code, diagnostic.file
    return diagnostic.code, diagnostic.file, diagnostic.line, diagnostic.column, message, diagnostic.calls


def merged_diagnostics(results: Sequence[CheckResult]) -> list[Diagnostic]:
    """Merge equal diagnostics, and add notes that list the calls and targets that had each one.

    Tests try many sizes, so a diagnostic of theirs also merges with an earlier one that differs only in its numbers.
    """
    merged: dict[object, tuple[Diagnostic, dict[tuple[str, str], dict[str, None]]]] = {}
    first_similar: dict[object, object] = {}

    def calls_with(each: Diagnostic, result: CheckResult) -> dict[tuple[str, str], dict[str, None]]:
        key = _merge_key(each, each.message)
        similar = first_similar.setdefault(_merge_key(each, re.sub(r"\b\d[\d,]*", "", each.message)), key)
        return merged.setdefault(similar if result.case and result.case.uses_tests else key, (each, {}))[1]

    for result in results:
        for call_result in result.call_results:
            for each in call_result.diagnostics:
                calls = calls_with(each, result)
                if call_result.target:
                    calls.setdefault((call_result.call, result.tag), {})[call_result.device] = None
    for result in results:
        for each in result.diagnostics:
            calls_with(each, result)
    found = []
    for diagnostic, calls in merged.values():
        notes = [f"found in {call} for {', '.join(targets)}{tag}" for (call, tag), targets in calls.items()]
        if len(notes) > _NAMED_CALLS:
            notes[_NAMED_CALLS:] = [f"and in {pluralize(len(notes) - _NAMED_CALLS, 'more call')}"]
        found.append(replace(diagnostic, notes=(*diagnostic.notes, *notes)))
    return found


def _summary(results: Sequence[CheckResult], found: Sequence[Diagnostic], verb: str) -> tuple[list[str], str]:
    """A line for each call, and a line with the totals."""
    groups: dict[tuple[bool, bool, str, str, str], dict[str, None]] = {}
    for result in results:
        for each in result.call_results:
            key = (bool(exit_status(each.diagnostics)), result.is_cached, each.site.file, each.call, result.tag)
            groups.setdefault(key, {})[each.device + (f" ({', '.join(each.remarks)})" if each.remarks else "")] = None
    lines = []
    for (failed, is_cached, file, call, tag), targets in groups.items():
        on = f" for {', '.join(targets)}" if any(targets) else ""
        lines.append(f"{'FAILED' if failed else 'ok':6} {short_path(file)}:{call}{on}{tag}{' [cached]' * is_cached}")
    calls = pluralize(len({key[2:] for key in groups}), "call")
    errors = sum(each.severity == "error" for each in found)
    return lines, f"{verb} {calls}: {pluralize(errors, 'error')}, {pluralize(len(found) - errors, 'warning')}"
