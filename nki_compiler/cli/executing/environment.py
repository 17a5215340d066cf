"""Prepares a process under `nkic exec`. It imports little, so the user's code still starts in a fresh interpreter."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from types import ModuleType, TracebackType
from typing import Any

from nki_compiler.api.own_nki import COMPAT_FOLDER
from nki_compiler.cli.executing.settings import ExecSettings
from nki_compiler.cli.loading.import_hooks import after_import
from nki_compiler.cli.loading.stub_modules import StubImporter
from nki_compiler.layout import SOURCE_FOLDERS

__tracebackhide__ = True

_OWN_FOLDERS = tuple(folder + os.sep for folder in SOURCE_FOLDERS)
_UNTIL_EXIT = ExitStack()


def install() -> None:
    """Provide the stub modules, and simulate every kernel call, for the rest of this process."""
    if (settings := ExecSettings.inherited()) is None:
        return

    def handle(*call: Any) -> Any:
        from nki_compiler.cli.executing.calls import simulate_and_log

        return simulate_and_log(settings, *call)

    def intercept(module: ModuleType) -> None:
        _UNTIL_EXIT.enter_context(module.intercepting(handle))

    sys.path.insert(0, COMPAT_FOLDER)
    _UNTIL_EXIT.enter_context(StubImporter(settings.stubs, is_strict=True).installed())
    _UNTIL_EXIT.enter_context(after_import("nki_compiler.api.kernel", intercept))
    sys.excepthook = _print_exception


def _print_exception(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Print an uncaught exception without nkic's own frames, and a kernel's error as its diagnostics."""
    from traceback import TracebackException

    report = TracebackException(kind, error, trace)
    frames = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FOLDERS)]
    if len(frames) == len(report.stack) or os.environ.get("NKIC_TRACEBACK"):
        sys.__excepthook__(kind, error, trace)
        return
    from nki_compiler.cli.errors import diagnostics_of
    from nki_compiler.cli.output import print_diagnostics
    from nki_compiler.diagnostics import CompileError, DeviceError

    report.stack[:] = frames
    if isinstance(error, CompileError | DeviceError):
        print("Traceback (most recent call last):\n", *report.stack.format(), sep="", end="", file=sys.stderr)
        print_diagnostics(diagnostics_of(error))
    else:
        report.print()
