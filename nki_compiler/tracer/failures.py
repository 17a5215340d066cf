"""What becomes of an exception that ends a trace."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeVar

from nki_compiler.diagnostics import CompileError, Diagnostic, Site, diagnose
from nki_compiler.tracer.sites import site_of

ErrorT = TypeVar("ErrorT", bound=Exception)

_OLD_CALLS = {
    "unexpected keyword argument 'mask'": "slice the operands to the elements that are wanted, with min() at an edge",
    r"missing \d+ required positional arguments?: 'dst'": "allocate the result with nl.ndarray, and pass it as dst=",
}
"""Python's complaints about a call in the style of a retired release, and what to write now."""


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
    if isinstance(error, AttributeError) and (help := _nearest_member(error)):
        return Failure(error, diagnose("unknown-name", site, str(error), help=help))
    for phrase, help in _OLD_CALLS.items():
        if isinstance(error, TypeError) and re.search(phrase, str(error)):
            return Failure(error, diagnose("retired-api", site, str(error), help=help))
    message = type(error).__name__ + (f": {error}" if str(error) else "")
    return Failure(error, diagnose("python-error", site, message))


def _nearest_member(error: AttributeError) -> str | None:
    """What a missing attribute of a tensor, a grid or an enum of ours may have been meant to be."""
    owner = error.obj if isinstance(error.obj, type) else type(error.obj)
    if not owner.__module__.startswith("nki_compiler.") or not error.name:
        return None
    names = [name for name in getattr(owner, "__members__", dir(owner)) if not name.startswith("_")]
    nearest = get_close_matches(error.name, names, 1)
    return f"did you mean .{nearest[0]}?" if nearest else f"{owner.__name__} has {', '.join(names)}"
