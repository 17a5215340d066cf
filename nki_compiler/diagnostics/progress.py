"""How long work tells a display how far it is. Without a display, telling costs next to nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Display = Callable[[str, int, int | None], None]

_DISPLAY: ContextVar[Display | None] = ContextVar("progress", default=None)


@contextmanager
def displaying(display: Display) -> Iterator[None]:
    token = _DISPLAY.set(display)
    try:
        yield
    finally:
        _DISPLAY.reset(token)


def advance(label: str, done: int, total: int | None = None) -> None:
    """Say that `done` steps of the work called `label` are over."""
    if (display := _DISPLAY.get()) is not None:
        display(label, done, total)
