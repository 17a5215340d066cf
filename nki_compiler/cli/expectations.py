"""Checks diagnostics against the `expected-error {{text}}` comments in IR, as MLIR's --verify-diagnostics does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nki_compiler.diagnostics import Diagnostic, Site, diagnose

_COMMENT = re.compile(r"expected-(error|warning)\s*(?:@\s*([+-]\d+|above|below))?\s*\{\{(.*?\}*)\}\}")


class _Expectation(NamedTuple):
    severity: str
    line: int
    text: str
    comment: Site

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        said = "\n".join((f"[{diagnostic.code}]: {diagnostic.message}", *diagnostic.notes, diagnostic.help or ""))
        place = (diagnostic.severity, diagnostic.file, diagnostic.line)
        return place == (self.severity, self.comment.file, self.line) and self.text in said


def expectation_mismatches(text: str, name: str, found: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Return the diagnostics that no comment expects, and an error for each comment that no diagnostic matches."""
    unexpected = list(found)
    unmet = []
    for expectation in _expectations(text.split("\n"), name):
        if match := next(filter(expectation.is_met_by, unexpected), None):
            unexpected.remove(match)
        else:
            message = f"expected {expectation.severity} `{expectation.text}` on line {expectation.line} was not given"
            unmet.append(diagnose("unmet-expectation", expectation.comment, message))
    return unexpected + unmet


def _expectations(lines: Sequence[str], name: str) -> Iterator[_Expectation]:
    code = [number for number, line in enumerate(lines, 1) if line.partition("//")[0].strip()]
    for number, line in enumerate(lines, 1):
        for match in _COMMENT.finditer(line, line.index("//")) if "//" in line else ():
            severity, where, text = match.groups()
            if where == "below":
                target = next((other for other in code if other > number), number)
            elif where == "above":
                target = next((other for other in reversed(code) if other < number), number)
            else:
                target = number + int(where or 0)
            yield _Expectation(severity, target, text, Site(name, number, match.start() + 1, number, match.end() + 1))
