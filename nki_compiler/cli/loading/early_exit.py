"""Reports user code that ends the `nkic` process itself, which could otherwise pass for success."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from nki_compiler.cli.errors import EXIT_KERNEL_ERROR
from nki_compiler.cli.loading.failures import is_installed
from nki_compiler.cli.output import print_diagnostics
from nki_compiler.diagnostics import UNKNOWN_SITE, diagnose
from nki_compiler.tracer import site_of

_ENDING_CALLS = ("_exit", "execv", "execve")  # the other os.exec* functions call these two


@contextmanager
def reporting_early_exit() -> Iterator[None]:
    """Inside the block, `os._exit` and `os.exec*` print an error and exit with a failure status."""
    pid, originals = os.getpid(), {name: getattr(os, name) for name in _ENDING_CALLS}

    def guard(name: str, /, *args: Any, **kwargs: Any) -> None:
        if os.getpid() != pid:  # a child that the user's code forked
            originals[name](*args, **kwargs)
        stack = [(frame.f_code, frame.f_lasti) for frame, _ in traceback.walk_stack(sys._getframe())]
        site = site_of([each for each in stack if not is_installed(each[0].co_filename)][:1])
        message = f"os.{name}() ends the process before nkic has finished"
        help = "remove the call"
        print_diagnostics([diagnose("file-failed", site or UNKNOWN_SITE, message, help=help)])
        originals["_exit"](EXIT_KERNEL_ERROR)

    vars(os).update({name: partial(guard, name) for name in originals})
    try:
        yield
    finally:
        vars(os).update(originals)
