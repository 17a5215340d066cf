"""Source locations in the user's code, and the variable names of the values made there."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from nki_compiler.diagnostics.bindings import Binding, binding_at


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
        return f"{cell_name(self.file) or os.path.basename(self.file)}:{self.line}"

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


def cell_name(file: str) -> str | None:
    """The name, such as "Cell In[3]", of the notebook cell that IPython compiled under this made-up file name."""
    shell = ipython.get_ipython() if (ipython := sys.modules.get("IPython")) else None
    label = getattr(shell.compile, "format_code_name", lambda file: None)(file) if shell else None
    return " ".join(label) if label else None


def variable_for(made: Site, seen_from: Site | None = None) -> tuple[str | None, Site]:
    """Find the variable that holds the result of the call at `made`, and the site of that assignment.

    A helper function that returns its `tile` leaves the naming to its caller. So the name comes from the innermost
    function that is still running at `seen_from`. Without `seen_from`, it comes from the innermost function that has a
    name for the value.
    """
    running = None if seen_from is None else {None, *seen_from.callers()}
    name, place = None, made
    for site in (made, *made.callers()):
        binding = binding_at(site.file, site.end_line, site.end_column)
        if binding.start not in (None, (site.line, site.column)):
            binding = Binding()
        if binding.name or not name:
            name, place = binding.name, site
        if not binding.is_returned or (name and (running is None or site.caller in running)):
            break
    return name, place
