"""The text and HTML representations of a profile, for `print` and for notebooks."""

from __future__ import annotations

from html import escape
from io import StringIO
from typing import Any

from nki_compiler.backends.timing.results import Profile

_COLUMNS = 120
_FRAME_STYLE = "width: 100%; height: 720px; border: 1px solid #8884; resize: vertical"


class PrintableProfile(Profile):
    """A profile with its report and its page. Those import `Profile`, so these methods cannot be in that class."""

    def __str__(self) -> str:
        """The report that `nkic profile` prints."""
        from rich.console import Console

        from nki_compiler.backends.timing.report import render

        text = StringIO()
        Console(file=text, width=_COLUMNS, color_system=None, force_jupyter=False).print(render(self))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """IPython's hook for plain text."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        """Jupyter's hook for HTML. The frame keeps the page's styles and scripts apart from the notebook's."""
        from nki_compiler.backends.timing.html import html_page

        page = escape(html_page(self))
        return f'<iframe title="Profile" sandbox="allow-scripts" style="{_FRAME_STYLE}" srcdoc="{page}"></iframe>'
