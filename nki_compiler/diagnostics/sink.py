"""The diagnostic sink, which collects what passes report. Each thread has its own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from nki_compiler.diagnostics.diagnostic import Diagnostic, calls_note

_NAME = re.compile(r"`[^`]*`|<\w+ at [^>]*>")
_MAX_LISTED = 8


class _Sink:
    """Collects diagnostics and removes duplicates.

    Two diagnostics with the same code, location and call stack are duplicates, as when an unrolled loop repeats a line.
    If a helper function has the same error for several callers, and the messages differ only in names, the errors merge
    into one whose notes list the callers. Warnings never merge in this way, because an ignore comment at one caller
    silences only that caller's warning. Those whose entry says `once_per_file` merge with all others in their file.
    """

    def __init__(self, allowed: frozenset[str]) -> None:
        self.allowed = allowed
        self.found: list[Diagnostic] = []
        self._seen: set[object] = set()
        self._errors: dict[object, tuple[int, Diagnostic, list[str]]] = {}
        self._repeats: dict[tuple[str, str], tuple[int, Diagnostic, set[int]]] = {}

    def add(self, diagnostic: Diagnostic) -> None:
        location = (diagnostic.code, diagnostic.severity, diagnostic.file, diagnostic.line, diagnostic.column)
        if (location, diagnostic.calls) in self._seen:
            return
        self._seen.add((location, diagnostic.calls))
        if diagnostic.severity == "warning" and self._merge_repeat(diagnostic):
            return
        merge_key = (location, _NAME.sub("", diagnostic.message))
        if diagnostic.severity == "error" and diagnostic.calls and merge_key in self._errors:
            self._note_caller(*self._errors[merge_key], diagnostic)
        else:
            self._errors[merge_key] = (len(self.found), diagnostic, [])
            self.found.append(diagnostic)

    def _merge_repeat(self, warning: Diagnostic) -> bool:
        """Merge a warning that is given once a file into the first of its file. Returns whether there was one."""
        from nki_compiler.diagnostics.catalogue import is_once_per_file
        from nki_compiler.diagnostics.suppression import without_ignored

        if not is_once_per_file(warning.code) or not without_ignored([warning]):
            return False
        key = warning.code, warning.file
        position, first, lines = self._repeats.setdefault(key, (len(self.found), warning, set()))
        if warning is first:
            return False
        lines.add(warning.line)
        if others := [str(line) for line in sorted(lines - {first.line})]:
            listed = ", ".join(others[:_MAX_LISTED]) + ", ..." * (len(others) > _MAX_LISTED)
            note = f"this warning also applies to line{'s' * (len(others) > 1)} {listed} of the file"
            self.found[position] = replace(first, notes=(note, *first.notes))
        return True

    def _note_caller(self, position: int, first: Diagnostic, callers: list[str], duplicate: Diagnostic) -> None:
        detail = "" if duplicate.message == first.message else f": {duplicate.message}"
        callers.append(f"also when {calls_note(duplicate.calls)}{detail}")
        rest = [f"and for {len(callers) - _MAX_LISTED} more callers"] if len(callers) > _MAX_LISTED else []
        self.found[position] = replace(first, notes=(*first.notes, *callers[:_MAX_LISTED], *rest))


_SINK: ContextVar[_Sink | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collecting(allowed: frozenset[str] | None = None) -> Iterator[list[Diagnostic]]:
    """Collect the diagnostics that are reported inside the block. Yields the list that receives them.

    Errors with an `allowed` code become warnings. By default these are the codes that the enclosing block allows.
    """
    token = _SINK.set(sink := _Sink(allowed_now() if allowed is None else allowed))
    try:
        yield sink.found
    finally:
        _SINK.reset(token)


def is_collecting() -> bool:
    return _SINK.get() is not None


def allowed_now() -> frozenset[str]:
    """The codes whose errors the current sink turns into warnings. A pass cannot rely on these rules."""
    sink = _SINK.get()
    return frozenset() if sink is None else sink.allowed


def report(diagnostic: Diagnostic, *, is_defined: bool = True) -> None:
    """Add a diagnostic to the current sink, unless it duplicates an earlier one.

    An error whose code is allowed becomes a warning, provided that the kernel's result `is_defined` in spite of it.
    """
    sink = _SINK.get()
    if sink is None:
        raise RuntimeError("report() needs an enclosing collecting()")
    if diagnostic.code in sink.allowed and diagnostic.severity == "error":
        if is_defined:
            diagnostic = replace(diagnostic, severity="warning")
        else:
            note = f"`{diagnostic.code}` is allowed, but this stays an error, because the result is not defined here"
            diagnostic = replace(diagnostic, notes=(note, *diagnostic.notes))
    sink.add(diagnostic)
