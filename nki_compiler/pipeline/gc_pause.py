"""Pauses Python's garbage collector, which would otherwise scan a growing module repeatedly and free nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from nki_compiler.process_wide import process_wide


@process_wide
@contextmanager
def gc_paused() -> Iterator[None]:
    """Disable the garbage collector inside the block."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
