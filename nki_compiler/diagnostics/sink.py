"""The diagnostic sink, which collects what passes report. Each thread has its own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from nki_compiler.diagnostics.diagnostic import Diagnostic, calls_note

_NAME = re.compile(r"`[^`]*`|<\w+ at [^>]*>")
_MAX_CALLERS = 8


class _Sink:
    """Collects diagnostics and removes duplicates.

    Two diagnostics with the same code, location and call stack are duplicates, as when an unrolled loop repeats a line.
    If a helper function has the same error for several callers, and the messages differ only in names, the errors merge
    into one whose notes list the callers. Warnings never merge in this way, because an ignore comment at one caller
    silences only that caller's warning.
    """

    def __init__(self) -> None:
        self.found: list[Diagnostic] = []
        self._seen: set[object] = set()
        self._errors: dict[object, tuple[int, Diagnostic, list[str]]] = {}

    def add(self, diagnostic: Diagnostic) -> None:
        location = (diagnostic.code, diagnostic.file, diagnostic.line, diagnostic.column)
        if (location, diagnostic.calls) in self._seen:
            return
        self._seen.add((location, diagnostic.calls))
        merge_key = (location, _NAME.sub("", diagnostic.message))
        if diagnostic.severity == "error" and diagnostic.calls and merge_key in self._errors:
            self._note_caller(*self._errors[merge_key], diagnostic)
        else:
            self._errors[merge_key] = (len(self.found), diagnostic, [])
            self.found.append(diagnostic)

    def _note_caller(self, position: int, first: Diagnostic, callers: list[str], duplicate: Diagnostic) -> None:
        detail = "" if duplicate.message == first.message else f": {duplicate.message}"
        callers.append(f"also when {calls_note(duplicate.calls)}{detail}")
        rest = [f"and for {len(callers) - _MAX_CALLERS} more callers"] if len(callers) > _MAX_CALLERS else []
        self.found[position] = replace(first, notes=(*first.notes, *callers[:_MAX_CALLERS], *rest))


_SINK: ContextVar[_Sink | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collecting() -> Iterator[list[Diagnostic]]:
    """Collect the diagnostics that are reported inside the block. Yields the list that receives them."""
    token = _SINK.set(sink := _Sink())
    try:
        yield sink.found
    finally:
        _SINK.reset(token)


def is_collecting() -> bool:
    return _SINK.get() is not None


def report(diagnostic: Diagnostic) -> None:
    """Add a diagnostic to the current sink, unless it duplicates an earlier one."""
    sink = _SINK.get()
    if sink is None:
        raise RuntimeError("report() needs an enclosing collecting()")
    sink.add(diagnostic)
