"""The exceptions and the warning that carry diagnostics."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from nki_compiler.diagnostics.diagnostic import Diagnostic

_SHOWN_WARNINGS: dict[Any, Any] = {}


def _rendered(diagnostics: Iterable[Diagnostic]) -> str:
    from nki_compiler.diagnostics.text import render_text

    return "\n\n".join(render_text(diagnostic) for diagnostic in diagnostics)


class NkiValidationError(AssertionError):
    """The base class of the exceptions for a kernel that breaks a rule of the hardware."""


class CompileError(NkiValidationError):
    """Raised when a kernel does not compile. `diagnostics` holds every error and warning."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        """The errors, and after them the warnings."""
        return _rendered(sorted(self.diagnostics, key=lambda each: each.severity != "error"))

    def _render_traceback_(self) -> list[str]:
        """IPython's hook. It shows the diagnostics, which locate the errors, in place of nkic's own frames."""
        return str(self).splitlines()


class _CarriesDiagnostic(Exception):
    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return _rendered([self.diagnostic])


class DeviceError(_CarriesDiagnostic, RuntimeError):
    """Raised when a kernel faults while it runs."""


class KernelWarning(_CarriesDiagnostic, UserWarning):
    """A warning about a kernel that runs, such as a finding of the sanitizer that may be intended."""


def warn(diagnostic: Diagnostic) -> None:
    """Issue a KernelWarning at the user's line, unless a comment there silences it.

    Python's filters apply as usual: by default, a warning that repeats with every call is shown once.
    """
    from nki_compiler.diagnostics.suppression import without_ignored

    if without_ignored([diagnostic]):
        warning = KernelWarning(diagnostic)
        warnings.warn_explicit(warning, KernelWarning, diagnostic.file, diagnostic.line, registry=_SHOWN_WARNINGS)
