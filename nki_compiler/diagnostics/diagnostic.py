"""The `Diagnostic` record, and `diagnose`, which builds one from a code of the catalogue."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nki_compiler.diagnostics.site import Site


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning, with its source location, its notes and a suggested fix."""

    severity: Literal["error", "warning"]
    code: str
    message: str
    file: str
    line: int
    column: int
    notes: tuple[str, ...] = ()
    help: str | None = None
    end_line: int = 0
    end_column: int = 0
    calls: tuple[Site, ...] = ()
    """The calls that led to the line, innermost first. A note lists them too."""

    @property
    def site(self) -> Site:
        """The diagnostic's source span, without the call stack."""
        return Site(self.file, self.line, self.column, self.end_line, self.end_column)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes without the one that lists the calls, for renderers that show the call stack themselves."""
        return tuple(note for note in self.notes if note != calls_note(self.calls))


def calls_note(calls: tuple[Site, ...]) -> str:
    return "called " + ", ".join(f"from {call}" for call in calls)


def diagnose(code: str, site: Site, message: str, *, notes: Iterable[str] = (), help: str | None = None) -> Diagnostic:
    """Build a diagnostic. The code's catalogue entry supplies the severity, the last note and the default help."""
    from nki_compiler.diagnostics.catalogue import entry  # a clean compile never reads the catalogue

    known, calls = entry(code), tuple(call._replace(caller=None) for call in site.callers())
    return Diagnostic(
        severity=known.severity,
        code=code,
        message=message,
        file=site.file,
        line=site.line,
        column=site.column,
        notes=(*notes, *([calls_note(calls)] if calls else []), *known.notes),
        help=help or known.help,
        end_line=site.end_line,
        end_column=site.end_column,
        calls=calls,
    )
