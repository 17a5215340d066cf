"""Converts a command's exceptions to diagnostics, and diagnostics to an exit status."""

from __future__ import annotations

import errno
import os
import traceback
from collections.abc import Iterable

from nki_compiler.api.errors import UsageError
from nki_compiler.diagnostics import UNKNOWN_SITE, CompileError, DeviceError, Diagnostic, Site, diagnose

EXIT_OK, EXIT_KERNEL_ERROR, EXIT_USAGE_ERROR, EXIT_INTERNAL_ERROR = 0, 1, 2, 3
_USAGE_ERROR_CODES = frozenset(
    (
        "cannot-read",
        "cannot-write",
        "unknown-kernel",
        "bad-argument",
        "bad-option",
        "bad-config",
        "bad-baseline",
        "unchecked-kernel",
    )
)


class CommandError(Exception):
    """An error that ends a command, or one of its tasks, with a diagnostic."""

    def __init__(
        self, code: str, message: str, site: Site = UNKNOWN_SITE, *, notes: Iterable[str] = (), help: str | None = None
    ) -> None:
        super().__init__(message)
        self.diagnostic = diagnose(code, site, message, notes=notes, help=help)


def exit_status(diagnostics: Iterable[Diagnostic]) -> int:
    """The exit status for the most serious of the diagnostics."""
    codes = {diagnostic.code for diagnostic in diagnostics if diagnostic.severity == "error"}
    if "internal-error" in codes:
        return EXIT_INTERNAL_ERROR
    return EXIT_USAGE_ERROR if codes & _USAGE_ERROR_CODES else EXIT_KERNEL_ERROR if codes else EXIT_OK


def diagnostics_of(error: Exception) -> list[Diagnostic]:
    """Convert an exception to diagnostics. An exception of an unexpected type is reported as an internal error."""
    if isinstance(error, CompileError):
        return error.diagnostics
    if isinstance(error, CommandError | DeviceError):
        return [error.diagnostic]
    if isinstance(error, UsageError):
        return [diagnose("bad-argument", UNKNOWN_SITE, str(error), help="change the call's arguments")]
    show_traceback_if_asked(error)
    if is_out_of_memory(error):
        return [out_of_memory(error)]
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return [diagnose("internal-error", UNKNOWN_SITE, f"nkic itself failed{where} ({exception_summary(error)})")]


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


def out_of_memory(error: BaseException, site: Site = UNKNOWN_SITE) -> Diagnostic:
    return diagnose("out-of-host-memory", site, f"this machine ran out of memory ({exception_summary(error)})")


def show_traceback_if_asked(error: BaseException) -> None:
    if os.environ.get("NKIC_TRACEBACK"):
        traceback.print_exception(error)


def exception_summary(error: BaseException) -> str:
    """An exception's type and text, on one line."""
    text = " ".join(str(error).split())
    return type(error).__name__ + (f": {text[:400]}" if text else "")


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """A "did you mean" suggestion for a misspelt word, or None if no choice is similar."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), n=1)
    return f"did you mean `{close[0]}`?" if close else None
