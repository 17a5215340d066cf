"""Where passes send their diagnostics. Each thread has its own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from nki_compiler.diagnostics.diagnostic import Diagnostic, calls_note

_NAME = re.compile(r"`[^`]*`|<\w+ at [^>]*>")
_MOST_CALLERS = 8


class _Sink:
    """Keeps each fault once.

    A code at one place, reached through the same calls, is one fault, however often a loop gets there. An error that
    a helper gives for several callers, in the same words but for names, is one fault too, and a note lists each
    caller. Warnings stay apart, since a comment at one caller may silence its own.
    """

    def __init__(self) -> None:
        self.found: list[Diagnostic] = []
        self._seen: set[object] = set()
        self._errors: dict[object, tuple[int, Diagnostic, list[str]]] = {}

    def add(self, diagnostic: Diagnostic) -> None:
        place = (diagnostic.code, diagnostic.file, diagnostic.line, diagnostic.column)
        if (place, diagnostic.calls) in self._seen:
            return
        self._seen.add((place, diagnostic.calls))
        fault = (place, _NAME.sub("", diagnostic.message))
        if diagnostic.severity == "error" and diagnostic.calls and fault in self._errors:
            self._note_caller(*self._errors[fault], diagnostic)
        else:
            self._errors[fault] = (len(self.found), diagnostic, [])
            self.found.append(diagnostic)

    def _note_caller(self, position: int, first: Diagnostic, callers: list[str], again: Diagnostic) -> None:
        detail = "" if again.message == first.message else f": {again.message}"
        callers.append(f"also when {calls_note(again.calls)}{detail}")
        rest = [f"and for {len(callers) - _MOST_CALLERS} more callers"] if len(callers) > _MOST_CALLERS else []
        self.found[position] = replace(first, notes=(*first.notes, *callers[:_MOST_CALLERS], *rest))


_SINK: ContextVar[_Sink | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collecting() -> Iterator[list[Diagnostic]]:
    """Gather what is reported inside the block into the list that it gives."""
    token = _SINK.set(sink := _Sink())
    try:
        yield sink.found
    finally:
        _SINK.reset(token)


def is_collecting() -> bool:
    return _SINK.get() is not None


def report(diagnostic: Diagnostic) -> None:
    """Add a diagnostic, unless it is the same fault as an earlier one."""
    sink = _SINK.get()
    if sink is None:
        raise RuntimeError("report() needs an enclosing collecting()")
    sink.add(diagnostic)
