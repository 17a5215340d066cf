"""Matrix products that other threads work out ahead of time, in a plain run.

The product of a matmul depends on its two inputs alone, so it can be formed as soon as they are written. Where several
are ready at once, the run works through them from the front and other threads from the back, until they meet. The
products are still added to PSUM one by one and in order, so no bit changes.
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
from nki_compiler.target.forms import Form

_MAX_THREADS = 4
_LONGEST_BATCH = 32
"""The products of a batch must wait somewhere."""
_LEAST_PRODUCT, _LEAST_BATCH = 1 << 21, 1 << 25
"""Multiplications below which a product, or a batch, is not worth handing over."""
_LEAST_OVERLAP = 1.2
"""Processor time over elapsed time, below which the threads of a batch cost more than they gave."""
_LONGEST_REST = 256
_PINNED = -1

_Job: TypeAlias = tuple[tuple[Cast, Cast], Array, Array, Array]


def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MAX_THREADS)


def product_shape(form: Form) -> tuple[int, int]:
    return matrix_shape(form, "stationary")[1], matrix_shape(form, "moving")[1]


def batches_of(core: MergedCore, skipped: Collection[int]) -> dict[int, list[int]]:
    """The positions of the matmuls of each batch, by the first of them."""
    work = {form: size for form in set(core.forms) if (size := _multiplications(form)) >= _LEAST_PRODUCT}
    return {
        batch[0]: batch
        for batch in (_ready_together(core, skipped, work) if work else ())
        if len(batch) > 1 and sum(work[core.forms[position]] for position in batch) >= _LEAST_BATCH
    }


def _multiplications(form: Form) -> int:
    if form.kind != "nc_matmul" or not form.is_static or is_transpose(form):
        return 0
    return form["stationary"].size * product_shape(form)[1]


def _ready_together(core: MergedCore, skipped: Collection[int], large: Collection[Form]) -> Iterator[list[int]]:
    """Runs of large matmuls, with no branch between them, whose inputs are all written before the first."""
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
                len(batch) == _LONGEST_BATCH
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


class Crew:
    """The other threads, and the batch that one core has under way.

    On a busy computer the threads only get in each other's way. After each batch in which they did not overlap, they
    rest for more batches than the time before.
    """

    def __init__(self, executor: Executor, threads: int) -> None:
        self._executor, self._threads = executor, threads
        self._unclaimed: deque[_Job] | None = None
        """None while the threads rest."""
        self._helping: list[Future[None]] = []
        self._rest = self._next_rest = 0
        self._started = 0.0, 0.0

    def start(self, jobs: Iterable[_Job]) -> None:
        if self._helping:  # they never got to the last batch
            self._helping.clear()
            self._judge(overlapped=False)
        if self._rest:
            self._rest, self._unclaimed = self._rest - 1, None
            return
        self._started, self._unclaimed = (time.process_time(), time.perf_counter()), deque(jobs)
        self._helping = [self._executor.submit(_multiply, self._unclaimed) for _ in range(self._threads)]

    def claim(self) -> bool:
        """Take the next product of the batch. False if another thread has: it and all later ones are then ready."""
        if self._unclaimed is None:
            return True
        try:
            self._unclaimed.popleft()
        except IndexError:
            if self._helping:
                self._join()
            return False
        return True

    def _join(self) -> None:
        while self._helping:
            if not (thread := self._helping.pop()).cancel():
                thread.result()
        worked, elapsed = time.process_time() - self._started[0], time.perf_counter() - self._started[1]
        self._judge(worked >= _LEAST_OVERLAP * elapsed)

    def _judge(self, overlapped: bool) -> None:
        if overlapped:
            self._next_rest //= 4
        else:
            self._rest, self._next_rest = self._next_rest, min(4 * self._next_rest + 1, _LONGEST_REST)


def _multiply(unclaimed: deque[_Job]) -> None:
    with np.errstate(all="ignore"):
        while True:
            try:
                (left, right), stationary, moving, room = unclaimed.pop()
            except IndexError:
                return
            product(left(stationary), right(moving), room)


def starting(forms: Sequence[Form]) -> Callable[..., None]:
    """`function(crew, *views)` starts a batch. For each matmul it takes both inputs and room for the product."""
    casts = {form: (matrix_conversion(form, "stationary"), matrix_conversion(form, "moving")) for form in set(forms)}
    preparations = [casts[form] for form in forms]
    return lambda crew, *views: crew.start(zip(preparations, views[::3], views[1::3], views[2::3]))


@lru_cache(maxsize=256)
def member(form: Form) -> Callable[..., None]:
    """`function(state, crew, room, *views)` runs a matmul of a batch, with the product in `room` if that is there."""
    whole, put = function_for(form), psum_writer(form)

    def run(state: CoreState, crew: Crew, room: Array, *views: Array) -> None:
        if crew.claim():
            whole(state, *views)
        else:
            put(views[0], room)

    return run
