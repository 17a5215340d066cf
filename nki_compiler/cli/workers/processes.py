"""Runs tasks on this machine, each in its own process.

No process runs two tasks, so no result depends on the modules or other state that an earlier task left behind. A
process pool would share that state, would break when one task exits or crashes, and could not stop a single task.
"""

from __future__ import annotations

import multiprocessing
import os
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
from nki_compiler.cli.workers.process_groups import kill_group, start_group
from nki_compiler.cli.workers.task import Result, Task
from nki_compiler.diagnostics.progress import advance, displaying

_POLL_SECONDS = 0.1


class _Running(NamedTuple):
    position: int
    process: BaseProcess
    started: float


class _Progress(NamedTuple):
    """A progress report from a worker."""

    label: str
    done: int
    total: int | None


def run_in_processes(
    tasks: Sequence[Task[Result]], jobs: int | None, timeout: float | None, *, is_interactive: bool
) -> Generator[tuple[int, Result] | None, None, None]:
    """Yield each task's position and result, and None at intervals while waiting.

    An interactive worker can use a debugger: it reads stdin, and the progress bar is redrawn only when it reports.
    """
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
                process = context.Process(target=_worker_main, args=(task, sender, os.getpid(), is_interactive))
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
                if isinstance(result, KeyboardInterrupt):
                    raise result
                if isinstance(result, _Progress):
                    advance(*result)
                    continue
                _terminate(receiver, running.pop(receiver).process)
                yield position, result
            if not is_interactive:
                yield None
    finally:
        for receiver, each in running.items():
            _terminate(receiver, each.process)


def _worker_main(task: Task[Any], sender: Connection, parent: int, is_interactive: bool) -> None:
    start_group(parent)
    if sys.platform != "win32":  # a child that the user's code forks must neither answer nor keep the pipe open
        os.register_at_fork(after_in_child=sender.close)
    if is_interactive:
        with suppress(OSError):  # multiprocessing has replaced `sys.stdin`, and nkic may have had none
            sys.stdin = os.fdopen(0, closefd=False)

    def show(label: str, done: int, total: int | None) -> None:
        if is_interactive and not sender.closed:
            sender.send(_Progress(label, done, total))

    with displaying(show), suppress(BrokenPipeError):
        try:
            result = task.perform()
        except KeyboardInterrupt:
            result = KeyboardInterrupt()
        sys.stderr.flush()
        if not sender.closed:
            sender.send(result)


def _terminate(receiver: Connection, process: BaseProcess) -> None:
    """Kill a worker and its descendants. Even a finished one may have left threads or processes running."""
    process.kill()
    if process.pid is not None:
        kill_group(process.pid)
    process.join()
    receiver.close()
