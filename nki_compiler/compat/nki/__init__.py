"""`nki`, the package that kernels import: `@nki.jit` marks a kernel, and `nki.simulate` runs it."""

from typing import TYPE_CHECKING

from nki_compiler.api.kernel import Kernel, jit, simulate
from nki_compiler.api.launchers import baremetal, benchmark, simulate_kernel
from nki_compiler.tracer.errors.missing_names import missing_name as _missing_name

from . import collectives, compiler, dtype, isa, language, typing

__all__ = [
    "Kernel",
    "baremetal",
    "benchmark",
    "collectives",
    "compiler",
    "dtype",
    "isa",
    "jit",
    "language",
    "simulate",
    "simulate_kernel",
    "typing",
]

__version__ = "0.7.0"
"""The NKI release whose language this package implements."""

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still flag a misspelled name.

    def __getattr__(name):
        raise _missing_name("nki", name, __all__)
