"""Ties a worker, and every process that it starts, to the life of its parent.

A worker leads a POSIX session of its own. So one signal ends all of its descendants, and Ctrl-C reaches only the
parent. The worker can still read the terminal, because job control applies only to a controlling terminal.
"""

from __future__ import annotations

import _thread
import os
import signal
import sys
import time
from contextlib import suppress

_POLL_SECONDS = 0.2


def start_group(parent: int) -> None:
    """Start a new session and process group, and kill the group when the process `parent` dies."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        kill_group(os.getpid())

    if sys.platform != "win32":
        os.setsid()
        _thread.start_new_thread(watch, ())  # unknown to `threading`, since a script may join all the threads there


def kill_group(leader: int) -> None:
    """Kill what is left of the process group of a worker that called `start_group`."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
