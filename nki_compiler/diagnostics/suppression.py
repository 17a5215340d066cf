"""`# nkic: ignore[code]` comments, which silence a warning and never an error."""

from __future__ import annotations

import linecache
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress

from nki_compiler.diagnostics.diagnostic import Diagnostic

_IGNORE = re.compile(r"#\s*nkic:\s*ignore\s*\[([^\]]*)\]")


def without_ignored(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Drop each warning whose code is ignored by a comment on its own lines or at one of its call sites."""
    comments: dict[str, dict[int, list[str]]] = {}

    def is_ignored(warning: Diagnostic) -> bool:
        for site in (warning.site, *warning.calls):
            if site.file not in comments:
                comments[site.file] = _ignored_codes(site.file)
            lines = range(site.line, max(site.line, site.end_line) + 1)
            if any(warning.code in comments[site.file].get(line, ()) for line in lines):
                return True
        return False

    return [each for each in diagnostics if each.severity == "error" or not is_ignored(each)]


def _ignored_codes(file: str) -> dict[int, list[str]]:
    """The codes that the file's comments ignore, by line. A comment on a line of its own applies to the next line."""
    lines = linecache.getlines(file)
    codes: dict[int, list[str]] = {}
    if any("nkic:" in line for line in lines):
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(iter(lines).__next__):
                if token.type == tokenize.COMMENT and (match := _IGNORE.search(token.string)):
                    line = token.start[0] + token.line.lstrip().startswith("#")
                    codes.setdefault(line, []).extend(match[1].replace(",", " ").split())
    return codes
