"""Changes to a setting of the whole process that several threads may need at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps

Setting = Callable[[], AbstractContextManager[object]]


def process_wide(setting: Setting) -> Setting:
    """Share a context manager among overlapping blocks: the first to start enters it, and the last to end leaves it."""
    lock, entered, blocks = threading.Lock(), ExitStack(), 0

    @contextmanager
    @wraps(setting)
    def shared() -> Iterator[None]:
        nonlocal blocks
        with lock:
            if not blocks:
                entered.enter_context(setting())
            blocks += 1
        try:
            yield
        finally:
            with lock:
                blocks -= 1
                if not blocks:
                    entered.close()

    return shared
