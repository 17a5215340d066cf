"""The mode and the results of the tasks of `nkic check` and `nkic test`: plain data for workers and caches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nki_compiler.cli.caching.dependencies import Dependencies
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.errors import exit_status
from nki_compiler.diagnostics import Diagnostic, Site

KernelId = tuple[str, int]
"""Identifies a kernel across processes, by its file and its first line."""


class CheckMode(NamedTuple):
    """The options that affect the result of a check. With the case, they form the key of the cache."""

    measure: bool = False
    """Whether to time every call, and not only those that have a budget."""
    by_line: bool = False
    """Whether to find each line's time, where a call can be timed."""
    data_seed: int = 0


class Measurement(NamedTuple):
    """The figures of one call's profile that a baseline keeps."""

    time_ns: float
    instructions: int
    """The instructions that run on all engines and cores, counting each trip of a device loop."""
    peak_sbuf_bytes: int
    """The most bytes per partition that are live at one time on any core."""
    peak_psum_bytes: int


@dataclass
class CallResult:
    """The result of checking one kernel with one set of arguments on one target."""

    site: Site
    """The kernel's definition."""
    call: str
    target: str
    lnc: int = 1
    diagnostics: list[Diagnostic] = field(default_factory=list)
    measurement: Measurement | None = None
    line_times_ns: dict[tuple[str, int], float] = field(default_factory=dict)
    """The time on the critical path by file and line. A call's line includes the time inside the call."""
    remarks: list[str] = field(default_factory=list)
    """Short texts for the call's line of the summary, such as its time and budget."""
    seconds: float = 0.0
    """The wall-clock time of checking the call."""

    @property
    def device(self) -> str:
        return self.target + f" lnc {self.lnc}" * (self.lnc > 1)


@dataclass
class CheckResult:
    """The result of one task."""

    call_results: list[CallResult] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """The diagnostics that belong to no call, such as a file's failure to load."""
    notes: list[str] = field(default_factory=list)
    defined: dict[KernelId, str] = field(default_factory=dict)
    """The names of the kernels that the file defined when it ran."""
    called_on_stubs: dict[KernelId, tuple[str, Site]] = field(default_factory=dict)
    """The kernels that the file called with values from a stub module."""
    covered: set[KernelId] = field(default_factory=set)
    """The kernels that were checked, directly or inlined into another."""
    is_skipped: bool = False
    """Whether the file skipped itself, as with `pytest.importorskip`."""
    case: Case | None = None
    """The task's case. It is None for the diagnostics of the command itself."""
    dependencies: Dependencies | None = None
    is_cached: bool = False

    @property
    def all_diagnostics(self) -> Iterator[Diagnostic]:
        for call_result in self.call_results:
            yield from call_result.diagnostics
        yield from self.diagnostics

    @property
    def has_errors(self) -> bool:
        return bool(exit_status(self.all_diagnostics))

    @property
    def label(self) -> str:
        """What distinguishes the case from others with the same shapes: its name, or else its `inputs`."""
        return "" if self.case is None else self.case.name or str(self.case.inputs or "")

    @property
    def tag(self) -> str:
        """The label as it follows a call in a message."""
        return self.label and f" [{self.label}]"
