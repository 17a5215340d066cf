"""`nki.compiler`: the options that `nki.jit` passes to the vendor's compiler. nkic accepts and ignores them."""

from types import SimpleNamespace
from typing import TYPE_CHECKING

from nki_compiler.tracer.errors.missing_names import missing_name as _missing_name

__all__ = ["CompileConfig", "SpecializationConfig"]

CompileConfig = SpecializationConfig = SimpleNamespace

if not TYPE_CHECKING:

    def __getattr__(name):
        raise _missing_name("nki.compiler", name, __all__)
