"""A progress bar on stderr. It appears only on a terminal, and only after a short delay."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nki_compiler.diagnostics.progress import displaying

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY, _INTERVAL = 0.5, 0.1  # seconds


class _Bar:
    """A progress display. The working thread draws it, because a refresh thread would make forking unsafe."""

    def __init__(self) -> None:
        self.progress: Progress | None = None
        self.shown: tuple[str, int | None] | None = None
        self.next_time = time.monotonic() + _DELAY

    def __call__(self, label: str, done: int, total: int | None) -> None:
        if time.monotonic() < self.next_time:
            return
        progress = self.progress = self.progress or _started()
        if self.shown != (label, total):
            self.shown = (label, total)
            for task in progress.task_ids:
                progress.remove_task(task)
            progress.add_task(label, total=total, completed=done, count="")
        count = f"{done:,}" + (f"/{total:,}" if total else "")
        progress.update(progress.task_ids[0], completed=done, count=count, refresh=True)
        self.next_time = time.monotonic() + _INTERVAL


def _started() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeRemainingColumn(),
        console=Console(file=sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    progress.start()
    return progress


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the progress reports made inside the block, and clear the bar at the end."""
    if not sys.stderr.isatty():
        yield
        return
    bar = _Bar()
    try:
        with displaying(bar):
            yield
    finally:
        if bar.progress is not None:
            bar.progress.stop()
