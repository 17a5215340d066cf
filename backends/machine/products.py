"""Matrix products that other threads work out ahead of time, in a plain run.

The product of a matmul depends on its two inputs alone, so it can be formed as soon as they are written. Where several
are ready at once, each thread takes a share. They are still added to PSUM one by one and in order, so no bit changes.
"""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from nki_compiler.backends.machine.sequences import Sequenced
from nki_compiler.backends.memory import Array
from nki_compiler.backends.semantics.matmul import deposit, is_transpose, matrix_shape, preparation, product
from nki_compiler.target.forms import Form

_MAX_THREADS = 4
_SHARE = 8
"""The most products in one share: their results must wait somewhere."""
_LEAST_PRODUCT, _LEAST_SHARE = 1 << 21, 1 << 24
"""Multiplications below which a product, or a share, is not worth handing over."""
_PINNED = -1


def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MAX_THREADS)


def product_shape(form: Form) -> tuple[int, int]:
    return matrix_shape(form, "stationary")[1], matrix_shape(form, "moving")[1]


def shares_of(core: Sequenced, skipped: Collection[int], threads: int) -> dict[int, list[list[int]]]:
    """For the position where a batch starts, the positions of the matmuls that each of the other threads takes."""
    work = {form: size for form in set(core.forms) if (size := _multiplications(form)) >= _LEAST_PRODUCT}
    shares = {}
    for batch in _batches(core, skipped, work, threads * _SHARE) if work and threads > 1 else ():
        count = min(threads, len(batch), sum(work[core.forms[position]] for position in batch) // _LEAST_SHARE)
        if count > 1:
            cuts = [len(batch) * share // count for share in range(1, count + 1)]
            shares[batch[0]] = [batch[first:end] for first, end in itertools.pairwise(cuts)]
    return shares


def _multiplications(form: Form) -> int:
    if form.kind != "nc_matmul" or not form.is_static or is_transpose(form):
        return 0
    return form["stationary"].size * product_shape(form)[1]


def _batches(core: Sequenced, skipped: Collection[int], large: Collection[Form], limit: int) -> Iterator[list[int]]:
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
                len(batch) == limit or ready > batch[0] or core.stretches[position] != core.stretches[batch[0]]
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
    """The shares that one core has handed out in one run, oldest first."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.shares: deque[Future[None]] = deque()


def handing_out(forms: Sequence[Form]) -> Callable[..., None]:
    """`function(crew, *views)` starts a share. For each matmul it takes both inputs and room for the product."""
    preparations = [(preparation(form, "stationary"), preparation(form, "moving")) for form in forms]

    def multiply(views: Sequence[Array]) -> None:
        with np.errstate(all="ignore"):
            for (left, right), stationary, moving, room in zip(preparations, views[::3], views[1::3], views[2::3]):
                product(left(stationary), right(moving), room)

    return lambda crew, *views: crew.shares.append(crew.executor.submit(multiply, views))


def collecting(form: Form, is_first: bool) -> Callable[[Crew, Array, Array], None]:
    """`function(crew, dst, room)` puts a product into PSUM. The first of a share waits for it."""
    put = deposit(form)

    def collect(crew: Crew, dst: Array, room: Array) -> None:
        if is_first:
            crew.shares.popleft().result()
        put(dst, room)

    return collect
