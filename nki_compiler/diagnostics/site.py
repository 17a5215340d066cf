"""Source locations in the user's code."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from nki_compiler.diagnostics.naming import variable_for


class Site(NamedTuple):
    """A source location: a span with its call stack.

    Lines and columns count characters from 1, and the end column is exclusive.
    """

    file: str
    line: int
    column: int = 1
    end_line: int = 0
    """The last line of the span, or 0 if the end is not known."""
    end_column: int = 0
    caller: Site | None = None
    """The call site of the helper function that contains this span."""

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    def callers(self) -> Iterator[Site]:
        """The calls that led here, innermost first."""
        site = self.caller
        while site is not None:
            yield site
            site = site.caller

    def assigned_name(self) -> str | None:
        """The variable that this expression is assigned to, looking through helpers that return it."""
        return variable_for(self)[0]


UNKNOWN_SITE = Site("<unknown>", 0)
