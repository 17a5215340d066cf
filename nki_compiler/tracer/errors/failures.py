"""Converts an exception that ends a trace into a diagnostic."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from nki_compiler.diagnostics import CompileError, Diagnostic, Site, diagnose
from nki_compiler.tracer.context.sites import site_of, stack_of
from nki_compiler.tracer.errors.hints import failed_lookup, help_for, missing_member

_RETIRED_CALLS = {
    "unexpected keyword argument 'mask'": "slice the operands to the elements that are wanted, with min() at an edge",
    r"missing \d+ required positional arguments?: 'dst'": "allocate the result with nl.ndarray, and pass it as dst=",
}
"""Patterns of the TypeErrors that calls to a retired API cause, each with its help text."""
_STOPPED_NOTE = "tracing stopped here, so the rest of the kernel was not checked"


class Failure(NamedTuple):
    """An exception that a kernel raised, with the equivalent diagnostic at the user's line."""

    exception: BaseException
    diagnostic: Diagnostic


def failure_of(error: BaseException, definition: Site) -> Failure:
    """Describe an exception. `definition` is the location to use if the traceback has no user code."""
    diagnostic = _diagnostic_of(error, definition)
    return Failure(error, replace(diagnostic, notes=(*diagnostic.notes, _STOPPED_NOTE)))


def _diagnostic_of(error: BaseException, definition: Site) -> Diagnostic:
    if isinstance(error, CompileError) and error.diagnostics:
        return min(error.diagnostics, key=lambda each: each.severity != "error")
    site = site_of(stack_of(error)) or definition
    if isinstance(error, MemoryError):
        return diagnose("out-of-host-memory", site, "this machine ran out of memory while it traced the kernel")
    cause = failed_lookup(error) or error
    if code := getattr(cause, "nkic_code", None):
        return diagnose(code, site, str(cause), help=vars(cause).get("nkic_help"))
    if isinstance(error, AttributeError) and (missing := missing_member(error)):
        return diagnose("unknown-name", site, missing[0], help=missing[1])
    for phrase, advice in _RETIRED_CALLS.items():
        if isinstance(error, TypeError) and re.search(phrase, str(error)):
            return diagnose("retired-api", site, str(error), help=advice)
    message = type(error).__name__ + (f": {error}" if str(error) else "")
    help = help_for(error) if isinstance(error, TypeError) else None
    return diagnose("python-error", site, message, help=help)
