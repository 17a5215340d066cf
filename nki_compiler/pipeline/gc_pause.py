"""Pauses Python's garbage collector, which would otherwise scan a growing module repeatedly and free nothing."""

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
    """Disable the garbage collector inside the block. It resumes when the last thread leaves such a block."""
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
