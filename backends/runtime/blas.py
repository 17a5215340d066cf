"""Limits BLAS to one thread during a run.

BLAS splits a tile's product among threads that spin while they wait for each other, so one thread without a free core
stalls every matmul. The number of threads also changes the order of the sums, and so the last bits of a result.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    """The controller of the BLAS libraries. Finding them takes milliseconds, which only the first run pays."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _Runs:
    lock = threading.Lock()
    count = 0
    limit = ExitStack()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """The limit applies to the whole process, so it is lifted when the last thread leaves such a block."""
    with _Runs.lock:
        if not _Runs.count:
            _Runs.limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _Runs.count += 1
    try:
        yield
    finally:
        with _Runs.lock:
            _Runs.count -= 1
            if not _Runs.count:
                _Runs.limit.close()
