"""Records which of the user's files a task reads, so that a stale result can be detected later."""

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
    """Yield a set that, after the block, holds the paths of the user's modules and data files that were read."""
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
    """Install the hook that records opened files. This happens once, because an audit hook cannot be removed."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _OPENED.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_CREAT):
                opened.add(os.path.abspath(os.fsdecode(path)))

    sys.addaudithook(on_event)
