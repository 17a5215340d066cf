"""Attaches a diagnostic code and a help text to a built-in exception."""

from typing import TypeVar

ErrorT = TypeVar("ErrorT", bound=Exception)


def with_diagnostic(error: ErrorT, code: str, help: str | None = None) -> ErrorT:
    """Give a plain Python exception the code and the help that its diagnostic is to have."""
    vars(error).update(nkic_code=code, nkic_help=help)
    if help:
        error.add_note(f"help: {help}")
    return error
