"""Where passes send their diagnostics. Each thread has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nki_compiler.diagnostics.diagnostic import Diagnostic

_SINK: ContextVar[tuple[list[Diagnostic], set[object]] | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collecting() -> Iterator[list[Diagnostic]]:
    """Gather what is reported inside the block into the list that it gives."""
    found: list[Diagnostic] = []
    token = _SINK.set((found, set()))
    try:
        yield found
    finally:
        _SINK.reset(token)


def is_collecting() -> bool:
    return _SINK.get() is not None


def report(diagnostic: Diagnostic) -> None:
    """Add a diagnostic, unless its code was already reported at that place through the same calls."""
    sink = _SINK.get()
    if sink is None:
        raise RuntimeError("report() needs an enclosing collecting()")
    found, seen = sink
    key = (diagnostic.code, diagnostic.file, diagnostic.line, diagnostic.column, diagnostic.calls)
    if key not in seen:
        seen.add(key)
        found.append(diagnostic)
