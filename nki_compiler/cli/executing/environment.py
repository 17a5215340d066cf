"""Prepares a process under `nkic exec`. It imports little, so the user's code still starts in a fresh interpreter."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from types import ModuleType, TracebackType
from typing import Any

from nki_compiler.api.own_nki import COMPAT_FOLDER
from nki_compiler.cli.executing.settings import ExecSettings
from nki_compiler.cli.loading.import_hooks import after_import
from nki_compiler.cli.loading.stub_modules import StubImporter

__tracebackhide__ = True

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
    """Print a kernel's error as diagnostics, after the user's own frames. Python prints any other exception."""
    import traceback

    from nki_compiler.api.errors import UsageError
    from nki_compiler.cli.errors import diagnostics_of
    from nki_compiler.cli.output import print_diagnostics
    from nki_compiler.diagnostics import CompileError, DeviceError
    from nki_compiler.layout import SOURCE_FOLDERS

    if not isinstance(error, CompileError | DeviceError | UsageError):
        sys.__excepthook__(kind, error, trace)
        return
    frames = [frame for frame in traceback.extract_tb(trace) if not frame.filename.startswith(SOURCE_FOLDERS)]
    print("Traceback (most recent call last):\n", *traceback.format_list(frames), sep="", end="", file=sys.stderr)
    print_diagnostics(diagnostics_of(error))
