"""`neuronxcc.nki.typing`: annotations for a kernel's parameters."""

from typing import TYPE_CHECKING

from nki_compiler.tracer.annotations import mutable_tensor, tensor
from nki_compiler.tracer.errors.missing_names import missing_name as _missing_name

__all__ = ["mutable_tensor", "tensor"]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still flag a misspelled name.

    def __getattr__(name):
        raise _missing_name("neuronxcc.nki.typing", name, __all__)
