"""The files and lines of source that a page refers to, by number."""

from __future__ import annotations

import linecache
from pathlib import PurePath

from nki_compiler.backends.assembly import one_line
from nki_compiler.diagnostics import Site

NONE = -1
"""In place of a number."""


class Places:
    """Sites that differ only in their columns are one place."""

    def __init__(self) -> None:
        self.rows: dict[tuple[int, int, int], int] = {}
        """The number of each (file, line, place of the call)."""
        self._files: dict[str, int] = {}
        self._numbers: dict[Site | None, int] = {None: NONE}

    def number(self, site: Site) -> int:
        if (known := self._numbers.get(site)) is not None:
            return known
        for call in reversed((site, *site.callers())):
            row = (self._files.setdefault(call.file, len(self._files)), call.line, self._numbers[call.caller])
            self._numbers[call] = self.rows.setdefault(row, len(self.rows))
        return self._numbers[site]

    def files(self) -> list[dict[str, str]]:
        return [{"name": self._short_name(file), "text": "".join(linecache.getlines(file))} for file in self._files]

    def _short_name(self, file: str) -> str:
        """As few folders as tell it from the others: a page gets shared, and need not give away the author's paths."""
        parts, others = PurePath(file).parts, [PurePath(other).parts for other in self._files if other != file]
        unique = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others))
        return one_line("/".join(parts[-next(unique, len(parts)) :]))
