"""`# nkic: ignore[code]` comments, which silence a warning and never an error."""

from __future__ import annotations

import linecache
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from nki_compiler.diagnostics.diagnostic import Diagnostic

_IGNORE = re.compile(r"#\s*nkic:\s*ignore\s*\[([^\]]*)\]")


def without_ignored(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Drop each warning whose code is ignored by a comment on its own lines or at one of its call sites."""
    return [each for each in diagnostics if each.severity == "error" or not _is_ignored(each)]


def _is_ignored(warning: Diagnostic) -> bool:
    for site in (warning.site, *warning.calls):
        source, last = linecache.getlines(site.file), max(site.line, site.end_line)
        if any("nkic:" in line for line in source[max(site.line - 2, 0) : last]):
            codes = _ignored_codes(tuple(source))
            if any(warning.code in codes.get(line, ()) for line in range(site.line, last + 1)):
                return True
    return False


@lru_cache(maxsize=16)
def _ignored_codes(source: tuple[str, ...]) -> dict[int, list[str]]:
    """The codes that a file's comments ignore, by line. A comment on a line of its own applies to the next line."""
    codes: dict[int, list[str]] = {}
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(iter(source).__next__):
            if token.type == tokenize.COMMENT and (match := _IGNORE.search(token.string)):
                line = token.start[0] + token.line.lstrip().startswith("#")
                codes.setdefault(line, []).extend(match[1].replace(",", " ").split())
    return codes
