"""Diagnostics: the errors and warnings about a kernel, and the code that collects and renders them."""

from nki_compiler.diagnostics.diagnostic import Diagnostic, diagnose
from nki_compiler.diagnostics.errors import CompileError, DeviceError, KernelWarning, NkiValidationError, warn
from nki_compiler.diagnostics.sink import allowed_now, collecting, is_collecting, report
from nki_compiler.diagnostics.site import UNKNOWN_SITE, Site, variable_for

__all__ = [
    "UNKNOWN_SITE",
    "CompileError",
    "DeviceError",
    "Diagnostic",
    "KernelWarning",
    "NkiValidationError",
    "Site",
    "allowed_now",
    "collecting",
    "diagnose",
    "is_collecting",
    "report",
    "variable_for",
    "warn",
]
