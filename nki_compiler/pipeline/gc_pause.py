"""Pausing Python's garbage collector, which would scan a growing module again and again and find nothing."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Pauses:
    lock = threading.Lock()
    count = 0
    was_enabled = False


@contextmanager
def gc_paused() -> Iterator[None]:
    """The collector resumes when the last thread that paused it is done."""
    with _Pauses.lock:
        if not _Pauses.count:
            _Pauses.was_enabled = gc.isenabled()
            gc.disable()
        _Pauses.count += 1
    try:
        yield
    finally:
        with _Pauses.lock:
            _Pauses.count -= 1
            if not _Pauses.count and _Pauses.was_enabled:
                gc.enable()
