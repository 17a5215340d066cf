"""Machine-readable diagnostics: JSON, and GitHub Actions annotations."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nki_compiler.diagnostics.diagnostic import Diagnostic
from nki_compiler.diagnostics.repository import repository_path, repository_root
from nki_compiler.diagnostics.site import UNKNOWN_SITE, Site
from nki_compiler.diagnostics.text import printable, short_path


def as_json(diagnostic: Diagnostic) -> dict[str, Any]:
    """The diagnostic as a JSON object, with paths relative to the current folder."""
    return {
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        **_location(diagnostic.site),
        "notes": list(diagnostic.notes),
        "help": diagnostic.help,
        "calls": [_location(call) for call in diagnostic.calls],
    }


def render_github(diagnostics: Iterable[Diagnostic]) -> str:
    """Render each diagnostic as a workflow command on one line, which GitHub shows beside the source."""
    root = repository_root()
    return "".join(_annotation(each, root) + "\n" for each in diagnostics)


def full_message(diagnostic: Diagnostic) -> str:
    """The message with the calls, notes and help, for formats that have one field for them all, made printable."""
    calls = [f"note: called from {short_path(call.file)}:{call.line}" for call in diagnostic.calls]
    help = [f"help: {diagnostic.help}"] if diagnostic.help else []
    return printable("\n".join([diagnostic.message, *calls, *(f"note: {note}" for note in diagnostic.remarks), *help]))


def _location(site: Site) -> dict[str, Any]:
    span = {"line": site.line, "column": site.column, "end_line": site.end_line, "end_column": site.end_column}
    return {"file": short_path(site.file), **span}


def _annotation(diagnostic: Diagnostic, root: Path) -> str:
    fields: dict[str, object] = {}
    if diagnostic.file != UNKNOWN_SITE.file:
        fields["file"] = repository_path(diagnostic.file, root).as_posix()
    if diagnostic.line > 0:
        fields["line"] = diagnostic.line
        if diagnostic.end_line > diagnostic.line:  # GitHub takes columns only within one line
            fields["endLine"] = diagnostic.end_line
        else:
            fields["col"] = diagnostic.column
            if diagnostic.end_column > diagnostic.column:
                fields["endColumn"] = diagnostic.end_column - 1
    fields["title"] = diagnostic.code
    properties = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in fields.items())
    return f"::{diagnostic.severity} {properties}::{_escaped(full_message(diagnostic))}"


def _escaped(text: str, also: str = "") -> str:
    for character in "%\r\n" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return printable(text)
