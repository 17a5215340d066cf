"""Limits how much of a script's own output is shown, so that it does not bury the diagnostics."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

_MAX_LINES, _MAX_CHARACTERS = 10, 2000


class LimitedStream:
    """A text stream that passes on only its first lines, and counts the others."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lines = self._characters = 0
        self._is_inside_line = False
        self.hidden_lines = 0

    def write(self, text: str) -> int:
        if sys.gettrace() is not None and "pdb" in sys.modules:  # a debugger talks to the user
            return self._stream.write(text)
        for part in text.splitlines(keepends=True):
            if self._lines < _MAX_LINES and self._characters < _MAX_CHARACTERS:
                self._stream.write(part if len(part) <= _MAX_CHARACTERS else part[:_MAX_CHARACTERS] + "...\n")
                self._characters += len(part)
                self._is_inside_line = len(part) <= _MAX_CHARACTERS and not part.endswith("\n")
            else:
                self.end_line()
                self.hidden_lines += part.endswith("\n")
            self._lines += part.endswith("\n")
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def end_line(self) -> None:
        """Finish the last line that was shown, if the script left it open."""
        if self._is_inside_line:
            self._stream.write("\n")
            self._is_inside_line = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def limiting_output() -> Iterator[LimitedStream]:
    """Inside the block, the first lines that Python prints go to stderr, and the rest are only counted."""
    stream = LimitedStream(sys.stderr)
    shown = sys.stderr if os.environ.get("NKIC_TRACEBACK") else cast(TextIO, stream)
    try:
        with redirect_stdout(shown), redirect_stderr(shown):
            yield stream
    finally:
        stream.end_line()
