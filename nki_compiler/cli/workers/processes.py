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

from nki_compiler.cli.workers.process_groups import kill_group, start_group
from nki_compiler.cli.workers.task import Result, Task
from nki_compiler.diagnostics.progress import advance, displaying

_POLL_SECONDS = 0.1
_WORKER_MODULES = ("cli.checking.checker", "cli.caching.recording")
_SOME_WORKERS_MODULES = (
    *("api.simulation", "backends.timing", "passes.lower.schedule", "passes.lower.convert_nki_to_trn"),
    *("passes.lower.allocate_registers", "passes.lower.load_activation_tables", "passes.lower.insert_semaphores"),
)
"""The modules that only timing or running a kernel needs. They are worth importing if tasks wait for a free worker."""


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
    if len(tasks) > 1 or timeout is not None:
        _import_compiler(has_queue=len(tasks) > jobs)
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


def _import_compiler(*, has_queue: bool) -> None:
    """Import the compiler before forking, so that workers neither repeat that work nor spend their time limit on it.

    A single worker is faster without this, because it then takes few copy-on-write faults and the parent exits sooner.
    """
    from nki_compiler.cli.loading.loader import loading

    with loading():
        for name in _WORKER_MODULES + _SOME_WORKERS_MODULES * has_queue:
            import_module(f"nki_compiler.{name}")


def _worker_main(task: Task[Any], sender: Connection, parent: int, is_interactive: bool) -> None:
    start_group(parent)
    if sys.platform != "win32":  # a child that the user's code forks must neither answer nor keep the pipe open
        os.register_at_fork(after_in_child=sender.close)
    if is_interactive:
        with suppress(OSError):  # multiprocessing has replaced `sys.stdin`, and nkic may have had none
            sys.stdin = os.fdopen(0, closefd=False)

    has_progress_bar = is_interactive and sys.stderr.isatty()

    def show(label: str, done: int, total: int | None) -> None:
        if has_progress_bar and not sender.closed:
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
