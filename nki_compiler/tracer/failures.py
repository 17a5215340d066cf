"""What becomes of an exception that ends a trace."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from nki_compiler.diagnostics import CompileError, Diagnostic, Site, diagnose
from nki_compiler.tracer.sites import site_of

ErrorT = TypeVar("ErrorT", bound=Exception)


@dataclass(frozen=True)
class Failure:
    """An exception that left the kernel, and the same as a diagnostic at the user's line."""

    exception: BaseException
    diagnostic: Diagnostic


def coded(error: ErrorT, code: str, help: str | None = None) -> ErrorT:
    """Give a plain Python exception the code and the help that its diagnostic is to have."""
    vars(error).update(nkic_code=code, nkic_help=help)
    if help:
        error.add_note(f"help: {help}")
    return error


def failure_of(error: BaseException, definition: Site) -> Failure:
    if isinstance(error, CompileError) and error.diagnostics:
        return Failure(error, error.diagnostics[0])
    stack, traceback = [], error.__traceback__
    while traceback is not None:
        stack.append((traceback.tb_frame.f_code, traceback.tb_lasti))
        traceback = traceback.tb_next
    site = site_of(stack[::-1]) or definition
    if code := getattr(error, "nkic_code", None):
        return Failure(error, diagnose(code, site, str(error), help=vars(error).get("nkic_help")))
    message = type(error).__name__ + (f": {error}" if str(error) else "")
    return Failure(error, diagnose("python-error", site, message))
