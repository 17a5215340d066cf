"""An open compiler, checker and simulator for NKI kernels. docs/python-api.md describes this interface.

The public names are imported lazily, so importing one subpackage does not import all the others.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nki_compiler.layout import UNLINKED_FOLDERS

if TYPE_CHECKING:
    from nki_compiler.api.compiling import check, check_ir, compile, compile_ir
    from nki_compiler.api.equivalence import assert_preserved
    from nki_compiler.api.errors import UsageError
    from nki_compiler.api.own_nki import use_own_nki
    from nki_compiler.api.program import Program
    from nki_compiler.diagnostics import CompileError, DeviceError, Diagnostic, KernelWarning
    from nki_compiler.target.limits import Limits
    from nki_compiler.tracer.arguments import TensorSpec

if UNLINKED_FOLDERS:  # a checkout without symbolic links: look for subpackages in its top folder too
    __path__.append(os.path.dirname(UNLINKED_FOLDERS[0]))

_EXPORTS = {
    "api.compiling": ("check", "check_ir", "compile", "compile_ir"),
    "api.equivalence": ("assert_preserved",),
    "api.errors": ("UsageError",),
    "api.own_nki": ("use_own_nki",),
    "api.program": ("Program",),
    "diagnostics": ("CompileError", "DeviceError", "Diagnostic", "KernelWarning"),
    "target.limits": ("Limits",),
    "tracer.arguments": ("TensorSpec",),
}

__all__ = [
    "CompileError",
    "DeviceError",
    "Diagnostic",
    "KernelWarning",
    "Limits",
    "Program",
    "TensorSpec",
    "UsageError",
    "assert_preserved",
    "check",
    "check_ir",
    "compile",
    "compile_ir",
    "use_own_nki",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
