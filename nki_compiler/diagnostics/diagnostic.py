"""One error or warning."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nki_compiler.diagnostics.site import Site


@dataclass(frozen=True)
class Diagnostic:
    """What is wrong, where, why, and what to do about it."""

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
    """The calls that led to the line, innermost first."""


def diagnose(code: str, site: Site, message: str, *, notes: Iterable[str] = (), help: str | None = None) -> Diagnostic:
    """A diagnostic of the catalogue, which gives its severity, its reason as a last note, and a default help."""
    from nki_compiler.diagnostics.catalogue import entry  # a clean compile never reads the catalogue

    known = entry(code)
    return Diagnostic(
        severity=known.severity,
        code=code,
        message=message,
        file=site.file,
        line=site.line,
        column=site.column,
        notes=(*notes, known.reason),
        help=help or known.help,
        end_line=site.end_line,
        end_column=site.end_column,
        calls=tuple(call._replace(caller=None) for call in site.callers()),
    )
