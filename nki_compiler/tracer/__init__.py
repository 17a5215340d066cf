"""The front end: it runs a kernel's Python, and records the calls that it makes as a module of the `nki` dialect.

It leaves the rules of the hardware to the passes. Whatever the dialect can hold is written down, legal or not, and
only what Python itself cannot go on from is raised. `isa` and `language` hold the functions that kernels reach
through `nki`.
"""

from nki_compiler.tracer.failures import Failure
from nki_compiler.tracer.recorder import is_tracing
from nki_compiler.tracer.tracing import Traced, trace

__all__ = ["Failure", "Traced", "is_tracing", "trace"]
