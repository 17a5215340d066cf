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
        shared = (files, Path.cwd(), forwarded_environment(), timeout, _is_cancelled)
        futures = [client.submit(run_remote, task, *shared, pure=False) for task in tasks]
        ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        for position, future in enumerate(futures):
            future.add_done_callback(lambda _, position=position: ended.put(position))
        left = len(tasks)
        lost_scheduler = CommandError(
            "bad-option", f"lost the Dask scheduler at {address}", help="start it again, and repeat the command"
        )
        while left:
            try:
                position = ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if client.status != "running":
                    raise lost_scheduler from None
                yield None
                continue
            left -= 1
            try:
                result = futures[position].result()
            except Exception as error:
                if client.status != "running" or str(getattr(error, "reason", "")).startswith("scheduler-"):
                    raise lost_scheduler from None
                result = tasks[position].lost(f"failed on the cluster: {exception_summary(error)}", _help_for(error))
            yield position, result


def _help_for(error: Exception) -> str:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return "each Dask worker that ran it died; look in their logs, and check their memory limit"
    return "check that the cluster's workers have this version of nkic"


def _is_cancelled() -> bool:
    """Whether the task that this Dask worker thread is running is no longer wanted, as when nkic was killed."""
    from distributed import get_worker

    worker = get_worker()
    is_closing = worker.status.name in ("closing", "closed")  # as when it has lost the scheduler
    return is_closing or bool(worker.state.tasks[worker.get_current_task()].state == "cancelled")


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
