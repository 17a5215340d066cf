"""Attaches a diagnostic code and a help text to a built-in exception."""

from typing import TypeVar

ErrorT = TypeVar("ErrorT", bound=Exception)


def with_diagnostic(error: ErrorT, code: str, help: str | None = None) -> ErrorT:
    """Attach the code and help text that the exception's diagnostic will have, and return the exception."""
    vars(error).update(nkic_code=code, nkic_help=help)
    if help:
        error.add_note(f"help: {help}")
    return error
