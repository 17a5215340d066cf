"""Computes matrix products ahead of time on worker threads, for the fast path.

The product of a matmul depends only on its two inputs, so it can be computed as soon as they are written. Matmuls that
are ready together form a batch. The main thread takes products from the front of a batch and the workers from the back.
The products are still added to PSUM one at a time and in order, so the results have the same bits.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Array
from nki_compiler.backends.semantics import CoreState, function_for
from nki_compiler.backends.semantics.casts import Cast
from nki_compiler.backends.semantics.matmul import is_transpose, matrix_conversion, matrix_shape, product, psum_writer
from nki_compiler.dialects.nki import NcMatmulOp
from nki_compiler.target.forms import Form

_MAX_THREADS = 4
_MAX_BATCH = 32
"""The most matmuls in a batch, which bounds the scratch memory for their products."""
_MIN_PRODUCT, _MIN_BATCH = 1 << 21, 1 << 25
"""The fewest multiplications for which a product, and a batch, is worth giving to a worker."""
_MIN_OVERLAP = 1.2
"""The ratio of CPU time to elapsed time below which the workers slowed a batch down."""
_MAX_BACKOFF = 256
_PINNED = -1

_Job: TypeAlias = tuple[tuple[Cast, Cast], Array, Array, Array]


def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MAX_THREADS)


def product_shape(form: Form) -> tuple[int, int]:
    return matrix_shape(form, "stationary")[1], matrix_shape(form, "moving")[1]


def batches_of(core: MergedCore, skipped: Collection[int]) -> dict[int, list[int]]:
    """The positions of the matmuls of each batch, keyed by the first of them."""
    work = {form: size for form in core.distinct_forms if (size := _multiplications(form)) >= _MIN_PRODUCT}
    return {
        batch[0]: batch
        for batch in (_ready_together(core, skipped, work) if work else ())
        if len(batch) > 1 and sum(work[core.forms[position]] for position in batch) >= _MIN_BATCH
    }


def _multiplications(form: Form) -> int:
    if not NcMatmulOp.matches(form) or not form.is_static or is_transpose(form):
        return 0
    return form["stationary"].size * product_shape(form)[1]


def _ready_together(core: MergedCore, skipped: Collection[int], large: Collection[Form]) -> Iterator[list[int]]:
    """Yield groups of large matmuls in one basic block whose inputs are all written before the first of them."""
    storages = [
        _PINNED if tensor.role == "pinned" and tensor.buffer.memory == "sbuf" else number
        for number, tensor in enumerate(core.tensors)
    ]
    written_at: dict[int, int] = {}
    batch: list[int] = []
    for position, (form, (_, numbers, _)) in enumerate(zip(core.forms, core.placements)):
        if form in large:
            ready = max(written_at.get(storages[number], -1) for number in numbers[1:])
            if batch and (
                len(batch) == _MAX_BATCH
                or ready > batch[0]
                or core.block_numbers[position] != core.block_numbers[batch[0]]
            ):
                yield batch
                batch = []
            batch.append(position)
        elif position not in skipped:
            for number, is_written in zip(numbers, form.written):
                if is_written:
                    written_at[storages[number]] = position
    yield batch


class MatmulPool:
    """The thread pool of one core, and its current batch.

    On a busy computer the threads only slow each other down. So the pool backs off exponentially: after each batch that
    got no speed-up, it runs more batches on the main thread alone.
    """

    def __init__(self, executor: Executor, threads: int) -> None:
        self._executor, self._threads = executor, threads
        self._unclaimed: deque[_Job] | None = None
        """The products that no thread has taken yet, or None while the pool backs off."""
        self._workers: list[Future[None]] = []
        self._backoff = self._next_backoff = 0
        self._started = 0.0, 0.0

    def start(self, jobs: Iterable[_Job]) -> None:
        if self._workers:  # the workers took no product of the previous batch
            self._workers.clear()
            self._update_backoff(overlapped=False)
        if self._backoff:
            self._backoff, self._unclaimed = self._backoff - 1, None
            return
        self._started, self._unclaimed = (time.process_time(), time.perf_counter()), deque(jobs)
        self._workers = [self._executor.submit(_multiply, self._unclaimed) for _ in range(self._threads)]

    def claim(self) -> bool:
        """Take the next product for the main thread. If a worker has it, wait for the workers and return False."""
        if self._unclaimed is None:
            return True
        try:
            self._unclaimed.popleft()
        except IndexError:
            if self._workers:
                self._join()
            return False
        return True

    def _join(self) -> None:
        while self._workers:
            if not (thread := self._workers.pop()).cancel():
                thread.result()
        worked, elapsed = time.process_time() - self._started[0], time.perf_counter() - self._started[1]
        self._update_backoff(worked >= _MIN_OVERLAP * elapsed)

    def _update_backoff(self, overlapped: bool) -> None:
        if overlapped:
            self._next_backoff //= 4
        else:
            self._backoff, self._next_backoff = self._next_backoff, min(4 * self._next_backoff + 1, _MAX_BACKOFF)


def _multiply(unclaimed: deque[_Job]) -> None:
    with np.errstate(all="ignore"):
        while True:
            try:
                (left, right), stationary, moving, scratch = unclaimed.pop()
            except IndexError:
                return
            product(left(stationary), right(moving), scratch)


def batch_starter(forms: Sequence[Form]) -> Callable[..., None]:
    """A function `(pool, *views)` that starts a batch. The views are each matmul's two inputs and scratch matrix."""
    casts = {form: (matrix_conversion(form, "stationary"), matrix_conversion(form, "moving")) for form in set(forms)}
    preparations = [casts[form] for form in forms]
    return lambda pool, *views: pool.start(zip(preparations, views[::3], views[1::3], views[2::3]))


@lru_cache(maxsize=256)
def batched_matmul(form: Form) -> Callable[..., None]:
    """A function `(state, pool, scratch, *views)` that runs a matmul, using a worker's product if there is one."""
    whole, put = function_for(form), psum_writer(form)

    def run(state: CoreState, pool: MatmulPool, scratch: Array, *views: Array) -> None:
        if pool.claim():
            whole(state, *views)
        else:
            put(views[0], scratch)

    return run
