"""Runs tasks on this machine, each in its own process.

A process pool would be simpler, but one task that exits or crashes breaks the whole pool, and a pool cannot stop a
single task.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from nki_compiler.cli.loading.loader import loading
from nki_compiler.cli.workers.task import Result, Task
from nki_compiler.diagnostics.progress import displaying

_POLL_SECONDS = 0.1


class _Running(NamedTuple):
    position: int
    process: BaseProcess
    started: float


def run_in_processes(
    tasks: Sequence[Task[Result]], jobs: int | None, timeout: float | None
) -> Generator[tuple[int, Result] | None, None, None]:
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    jobs = jobs or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)
    with loading():  # a forked process starts with what this one has imported
        if len(tasks) > jobs:
            import_module("nki_compiler.backends.timing")
    waiting = deque(enumerate(tasks))
    running: dict[Connection, _Running] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                position, task = waiting.popleft()
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_worker_main, args=(task, sender))
                process.start()
                running[receiver] = _Running(position, process, time.monotonic())
                sender.close()
            wait(list(running), _POLL_SECONDS)
            for receiver, (position, process, started) in list(running.items()):
                if receiver.poll():
                    try:
                        result = receiver.recv()
                    except (EOFError, OSError):
                        process.join(1)
                        result = tasks[position].exited(process.exitcode)
                elif timeout is not None and time.monotonic() - started > timeout:
                    result = tasks[position].timed_out(timeout)
                else:
                    continue
                _terminate(receiver, running.pop(receiver).process)
                yield position, result
            yield None
    finally:
        for receiver, each in running.items():
            _terminate(receiver, each.process)


def _worker_main(task: Task[Any], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with displaying(lambda *_: None), suppress(BrokenPipeError):
        result = task.perform()
        sys.stderr.flush()
        sender.send(result)


def _terminate(receiver: Connection, process: BaseProcess) -> None:
    """Kill a worker, even one that has finished, since a thread that a script left running would keep it alive."""
    process.kill()
    process.join()
    receiver.close()
