"""The `nkic` process: its signal handling and its exit."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time
from contextlib import suppress
from functools import partial

STARTED_NS = time.time_ns()
"""When the command line began to load."""


def interrupt_on_sigterm() -> None:
    """Treat SIGTERM as Ctrl-C, so that workers and temporary files are cleaned up. Forked children do not."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        return
    # Python drops a signal that arrives while a child starts, so SIGTERM stays blocked until the child is ready.
    block, unblock = (
        partial(signal.pthread_sigmask, how, {signal.SIGTERM}) for how in (signal.SIG_BLOCK, signal.SIG_UNBLOCK)
    )

    def in_child() -> None:
        if signal.getsignal(signal.SIGTERM) is signal.default_int_handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=in_child)


def exit_without_waiting(status: int) -> None:
    """Kill the processes that the user's code left running. If it left threads too, exit at once.

    Python would wait for both before it exits.
    """
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.kill()
    if (threading := sys.modules.get("threading")) and sum(not each.daemon for each in threading.enumerate()) > 1:
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)
