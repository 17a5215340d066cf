"""Which of the user's files a piece of work read, so that its result can be known to be stale."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from typing import Any

from nki_compiler.cli.loading.failures import is_installed

_OPENED: ContextVar[set[str] | None] = ContextVar("opened", default=None)


@contextmanager
def recording_dependencies() -> Iterator[set[str]]:
    """Gives a set that, after the block, holds the modules and data files that were read, less installed ones."""
    _install_audit_hook()
    opened: set[str] = set()
    inputs: set[str] = set()
    token = _OPENED.set(opened)
    try:
        yield inputs
    finally:
        _OPENED.reset(token)
    for path in opened:
        with suppress(ValueError):
            path = source_from_cache(path)
        if not is_installed(path) and not path.startswith(("/proc/", "/sys/", "/dev/")) and not os.path.isdir(path):
            inputs.add(path)


@cache
def _install_audit_hook() -> None:
    """An audit hook cannot be removed, so there is one for the life of the process."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _OPENED.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_CREAT):
                opened.add(os.path.abspath(os.fsdecode(path)))

    sys.addaudithook(on_event)
