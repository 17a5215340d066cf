"""Progress reporting for long tasks. A report costs almost nothing when no display is installed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Display = Callable[[str, int, int | None], None]

_DISPLAY: ContextVar[Display | None] = ContextVar("progress", default=None)


@contextmanager
def displaying(display: Display) -> Iterator[None]:
    """Send the progress reports made inside the block to `display`."""
    token = _DISPLAY.set(display)
    try:
        yield
    finally:
        _DISPLAY.reset(token)


def advance(label: str, done: int, total: int | None = None) -> None:
    """Report that `done` of the `total` steps of the task called `label` are finished."""
    if (display := _DISPLAY.get()) is not None:
        display(label, done, total)
