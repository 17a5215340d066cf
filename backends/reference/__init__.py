"""The reference interpreter: the `nki` dialect on named buffers, in program order."""

from nki_compiler.backends.reference.interpreter import reference_rank, run_reference

__all__ = ["reference_rank", "run_reference"]
