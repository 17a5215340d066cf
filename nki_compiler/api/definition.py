"""The part of a kernel that the compiler reads."""

from collections.abc import Callable, Iterable
from typing import Any

from nki_compiler.tracer import Edge


class KernelDefinition:
    """A Python function with its core count and its scheduling edges. The subclass `Kernel` adds launching."""

    def __init__(self, function: Callable[..., Any], lnc: int | None, edges: Iterable[Edge]) -> None:
        self.function, self.lnc, self.edges = function, lnc, tuple(edges)
