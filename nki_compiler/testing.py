"""Assertions on a kernel's diagnostics, for pytest or any other test runner.

Each takes the kernel, its arguments and the keywords of `nki_compiler.check`.
"""

from __future__ import annotations

import re
from typing import Any

import nki_compiler
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.diagnostics.text import render_text


def assert_clean(kernel: Any, *args: Any, allow_warnings: bool = False, **options: Any) -> None:
    """Assert that the kernel has no errors, and no warnings except those that `# nkic: ignore[code]` silences."""
    __tracebackhide__ = True
    found = without_ignored(nki_compiler.check(kernel, *args, **options))
    if unwanted := [each for each in found if each.severity == "error" or not allow_warnings]:
        raise AssertionError(_failure_message("no diagnostics", unwanted))


def assert_diagnostic(
    kernel: Any, *args: Any, code: str, line: int | None = None, match: str = "", **options: Any
) -> Diagnostic:
    """Assert that the kernel has a diagnostic with this code, and no error with another code.

    `line` is the line that the diagnostic must be on, and `match` is a regular expression that its message must
    contain. Returns the diagnostic.
    """
    __tracebackhide__ = True
    found = without_ignored(nki_compiler.check(kernel, *args, **options))
    wanted = [
        each for each in found if each.code == code and line in (None, each.line) and re.search(match, each.message)
    ]
    if not wanted or any(each.severity == "error" and each.code != code for each in found):
        details = (f" on line {line}" if line else "") + (f" matching {match!r}" if match else "")
        raise AssertionError(_failure_message(f"{code}{details} and no other error", found))
    return wanted[0]


def _failure_message(expected: str, found: list[Diagnostic]) -> str:
    return "\n\n".join([f"expected {expected}, but got {len(found) or 'none'}", *map(render_text, found)])
