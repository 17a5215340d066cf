"""The reference interpreter: the `nki` dialect on named buffers, in program order."""

from nki_compiler.backends.reference.interpreter import run_reference

__all__ = ["run_reference"]
