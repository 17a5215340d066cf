"""The cache of the programs that simulated calls have compiled, keyed on the trace itself."""

from __future__ import annotations

import linecache
import os
import threading
from typing import TYPE_CHECKING, NamedTuple

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.pipeline import Goal, Pipeline
from nki_compiler.target.limits import Limits
from nki_compiler.tracer.context.trace import Trace

if TYPE_CHECKING:
    from nki_compiler.api.program import Program

_CONSTANT_BYTES_PER_OP = 2048
"""About the memory that one op of a program takes, so that embedded constants count towards the same limit."""


class CacheKey(NamedTuple):
    """Everything that a program and its diagnostics depend on, once the kernel's Python has run."""

    trace: Trace
    options: tuple[object, ...]
    environment: dict[str, str]
    diagnostics: list[Diagnostic]
    """Those of tracing. Later ones may merge with them."""
    sources: dict[str, list[str]]
    """The lines of the kernel's files, from which diagnostics take variable names and ignore comments."""

    @staticmethod
    def of(trace: Trace, pipeline: Pipeline, goal: Goal) -> CacheKey:
        options = (
            goal,
            pipeline.optimize,
            pipeline.optimize_tensors,
            pipeline.limits,
            pipeline.allowed,
            pipeline.plugins,
        )
        environment = {name: os.environ.get(name, "") for name in os.environ if name.startswith(("NKI", "NEURON"))}
        sources = {file: linecache.getlines(file) for file in trace.files()}
        return CacheKey(trace, options, environment, list(pipeline.found), sources)


class _Item(NamedTuple):
    key: CacheKey
    program: Program
    size: int


class ProgramCache:
    """A thread-safe cache that evicts the least recently used programs when it has too many, or too many ops in all.

    Keys are compared, not hashed: a comparison ends at the first difference, and a hash would read the whole trace.
    """

    def __init__(self, max_programs: int = 128, max_ops: int = Limits.max_instructions) -> None:
        self._max_programs, self._max_ops = max_programs, max_ops
        self._items: list[_Item] = []
        """The most recently used comes first."""
        self._lock = threading.Lock()

    def get(self, key: CacheKey) -> Program | None:
        with self._lock:
            for index, item in enumerate(self._items):
                if item.key == key:
                    self._items.insert(0, self._items.pop(index))
                    return item.program
        return None

    def put(self, key: CacheKey, program: Program) -> None:
        """Add a program, unless it alone is over the limit."""
        if (size := _size_of(key.trace)) > self._max_ops:
            return
        with self._lock:
            self._items.insert(0, _Item(key, program, size))
            while len(self._items) > self._max_programs or sum(item.size for item in self._items) > self._max_ops:
                self._items.pop()


def _size_of(trace: Trace) -> int:
    constants = sum(len(core.get(value, "contents", b"")) for core in trace.cores for value in core.properties)
    return sum(len(core.entries) for core in trace.cores) + constants // _CONSTANT_BYTES_PER_OP
