"""Numbers the source files and locations that a page refers to."""

from __future__ import annotations

import linecache
from pathlib import PurePath

from nki_compiler.backends.assembly import one_line
from nki_compiler.diagnostics import Site

NONE = -1
"""The index that stands for a missing entry."""


class Locations:
    """The table of source locations. Sites that differ only in their columns share one entry.

    So does a site with its caller on the same line, as in a lambda or a comprehension.
    """

    def __init__(self) -> None:
        self.rows: dict[tuple[int, int, int], int] = {}
        """The index of each (file, line, caller's location)."""
        self._files: dict[str, int] = {}
        self._numbers: dict[Site | None, int] = {None: NONE}

    def number(self, site: Site) -> int:
        if (known := self._numbers.get(site)) is not None:
            return known
        for call in reversed((site, *site.callers())):
            caller = self._numbers[call.caller]
            if call.caller and (call.caller.file, call.caller.line) == (call.file, call.line):
                self._numbers[call] = caller
            else:
                row = (self._files.setdefault(call.file, len(self._files)), call.line, caller)
                self._numbers[call] = self.rows.setdefault(row, len(self.rows))
        return self._numbers[site]

    def files(self) -> list[dict[str, str]]:
        return [{"name": self._short_name(file), "text": "".join(linecache.getlines(file))} for file in self._files]

    def _short_name(self, file: str) -> str:
        """The shortest path suffix that identifies a file. Pages get shared, so they should not reveal full paths."""
        parts, others = PurePath(file).parts, [PurePath(other).parts for other in self._files if other != file]
        unique = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others))
        return one_line("/".join(parts[-next(unique, len(parts)) :]))
