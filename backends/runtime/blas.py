"""Limits BLAS to one thread during a run.

BLAS splits a tile's product among threads that spin while they wait for each other, so one thread without a free core
stalls every matmul. The number of threads also changes the order of the sums, and so the last bits of a result.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from nki_compiler.process_wide import process_wide


@cache
def _controller() -> Any:
    """The controller of the BLAS libraries. Finding them takes milliseconds, which only the first run pays."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@process_wide
def single_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit
