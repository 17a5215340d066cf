"""Runs tasks on a Dask cluster. If a worker dies, Dask reassigns its tasks to the others."""

from __future__ import annotations

import logging
import queue
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from nki_compiler.cli.errors import CommandError, exception_summary
from nki_compiler.cli.output import note
from nki_compiler.cli.workers.remote import archive_for, forwarded_environment, run_remote
from nki_compiler.cli.workers.task import Result, Task

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1


def run_on_cluster(
    tasks: Sequence[Task[Result]], address: str, timeout: float | None
) -> Generator[tuple[int, Result] | None, None, None]:
    archive = archive_for(tasks)
    with _connected(address) as client:
        import dask

        if not client.nthreads():
            note(f"the scheduler at {address} has no workers; waiting for one")
        # As a task's result, unlike scattered data, the archive outlives the worker that holds it.
        files = client.compute(dask.delayed(archive, traverse=False))
        shared = (files, Path.cwd(), forwarded_environment(), timeout)
        futures = [client.submit(run_remote, task, *shared, pure=False) for task in tasks]
        ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        for position, future in enumerate(futures):
            future.add_done_callback(lambda _, position=position: ended.put(position))
        left = len(tasks)
        while left:
            try:
                position = ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if client.status == "closed":
                    raise CommandError("bad-option", f"lost the Dask scheduler at {address}") from None
                yield None
                continue
            left -= 1
            try:
                result = futures[position].result()
            except Exception as error:
                result = tasks[position].lost(
                    f"failed on the cluster, whose workers need this nkic: {exception_summary(error)}"
                )
            yield position, result


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise CommandError(
            "bad-option", "--scheduler needs Dask", help="install the extra: nki-compiler[dask]"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its errors also arrive as exceptions
    try:
        if not address.strip():  # Dask would start a cluster of its own
            raise ValueError("the address is empty")
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        message = f"cannot reach a Dask scheduler at `{address}`: {exception_summary(error)}"
        raise CommandError("bad-option", message, help="give the address that `dask scheduler` prints") from None
