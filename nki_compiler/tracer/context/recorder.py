"""The state of one core's trace: the insertion point, the open scopes and the caches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Attribute, Operation

from nki_compiler.diagnostics import CompileError, Site, diagnose, report
from nki_compiler.diagnostics.progress import advance
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.nki import ForOp, WhileOp
from nki_compiler.target.devices import Device, device_named
from nki_compiler.target.forms import Form
from nki_compiler.target.limits import Limits
from nki_compiler.tracer.context.sites import Position, SiteCache, shared_site_cache, site_of
from nki_compiler.tracer.context.trace import CoreTrace, Entry, Trace, Value

T = TypeVar("T")
Peek = Callable[[ModuleOp], np.ndarray[Any, Any]]

_PROGRESS_INTERVAL = 4096


class OpenLoop(NamedTuple):
    """A device loop whose body is being recorded, with the recorder's state outside it."""

    position: Value
    outer_no_reorder_ops: list[Value] | None
    statement: object
    """What identifies the loop's `while` statement, if it has one."""


@dataclass(eq=False, repr=False)
class Recorder:
    """Appends ops to `ops`, which is the last core of `trace`."""

    trace: Trace
    ops: CoreTrace
    definition: SiteAttr
    device: Device
    limits: Limits
    core: int
    cores: int
    peek: Peek | None
    op_count: int
    """The number of ops recorded so far, including those of earlier cores."""

    is_parser: bool = False
    """Whether the kernel is written for the parser front end, which has loop statements and no scalars."""

    loops: list[OpenLoop] = field(default_factory=list)
    """The open device loops, outermost first."""
    loop: Value | None = None
    """The innermost of them."""
    label_count: int = 0
    regions: list[tuple[str, Site]] = field(default_factory=list)
    """The open profiler regions, outermost first."""
    no_reorder_ops: list[Value] | None = None
    """The instructions of the open `no_reorder` block."""
    named_ops: dict[str, list[Value]] = field(default_factory=dict)
    tensor_names: dict[str, Site] = field(default_factory=dict)
    """The site of the first tensor with each `name=`."""
    identity_matrices: dict[tuple[int, str], Any] = field(default_factory=dict)
    """The HBM constants that `shared_identity_matrix` has created, by size and dtype."""
    forms: dict[tuple[object, ...], Form] = field(default_factory=dict)

    base_frame: FrameType | None = None
    """The tracer's frame that calls the kernel. Stack walks stop there."""
    kernel_frame: FrameType | None = None
    _sites: SiteCache = field(default_factory=shared_site_cache)
    _fixed_site: SiteAttr | None = None
    _reported: set[tuple[str, Site]] = field(default_factory=set)
    _next_check: int = 0

    def add(
        self,
        op: type[Operation],
        site: SiteAttr,
        operands: tuple[Value, ...] = (),
        result_type: Attribute | None = None,
        form: Form | None = None,
        offsets: tuple[int, ...] = (),
    ) -> Value:
        """Record an op, and return its position."""
        self.op_count += 1
        if self.op_count > self._next_check:
            self._check_count()
        entries = self.ops.entries
        entries.append(tuple.__new__(Entry, (op, site.data, self.loop, operands, result_type, form, offsets)))
        return len(entries) - 1

    def _check_count(self) -> None:
        limit = self.limits.max_instructions
        if self.op_count > limit:
            message = f"the kernel unrolls to more than {limit:,} operations"
            raise CompileError([diagnose("too-many-instructions", self.site().data, message)])
        advance("tracing", self.op_count)
        self._next_check = min(limit, self.op_count + _PROGRESS_INTERVAL)

    def open_loop(
        self, op: type[ForOp | WhileOp], site: SiteAttr, operands: tuple[Value, ...], statement: object = None
    ) -> Value:
        """Add a loop op, and record into its body from now on. Returns its position."""
        if len(self.loops) >= (limit := self.limits.max_loop_depth):
            message = f"device loops are nested more than {limit} deep"
            raise CompileError([diagnose("loops-too-deep", site.data, message)])
        if self.no_reorder_ops is not None:
            self.report("loop-in-no-reorder", "a device loop cannot stand inside nl.no_reorder()")
        self.loop = self.add(op, site, operands, i32 if op is ForOp else None)
        self.loops.append(OpenLoop(self.loop, self.no_reorder_ops, statement))
        self.no_reorder_ops = None
        return self.loop

    def close_loop(self, depth: int) -> None:
        """Continue after the open loop that has `depth` loops around it."""
        self.report_open_loops(depth + 1)
        self._leave_loop()

    def report_open_loops(self, depth: int = 0) -> None:
        """Report and close the loops from this depth on, whose statements Python has left before their end."""
        while len(self.loops) > depth:
            site = self._leave_loop().site
            report(diagnose("loop-left-early", site, "`break`, `return` or an exception leaves this device loop"))

    def _leave_loop(self) -> Entry:
        position, self.no_reorder_ops, _ = self.loops.pop()
        entry = self.ops.entries[position]
        self.loop = entry.loop
        return entry

    def site(self, own_frames: int = 1) -> SiteAttr:
        """Return the current location in the user's code. The innermost `own_frames` callers are not the user's.

        Skipping those spares Python from creating their frame objects.
        """
        if self._fixed_site is not None:
            return self._fixed_site
        key: tuple[int, ...] = ()
        innermost, base = sys._getframe(own_frames + 1), self.base_frame
        frame: FrameType | None = innermost
        outermost = None
        while frame is not base and frame is not None:
            key += (id(frame.f_code), frame.f_lasti)
            outermost, frame = frame, frame.f_back
        if self.kernel_frame is None and frame is not None:
            self.kernel_frame = outermost
        known = self._sites.by_stack.get(key)
        if known is None:
            known = self._sites.by_stack[key] = self._new_site(innermost)
        return known[0] or self.definition

    def at_one_site(self, expand: Callable[..., T], *args: Any) -> T:
        """Call a function of the tracer that records several ops, and walk the stack only once for all of them."""
        outer, self._fixed_site = self._fixed_site, self.site(own_frames=2)
        try:
            return expand(*args)
        finally:
            self._fixed_site = outer

    def _new_site(self, frame: FrameType | None) -> tuple[SiteAttr | None, list[Position]]:
        stack = []
        while frame is not self.base_frame and frame is not None:
            stack.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        site = site_of(stack, self._sites)
        return (SiteAttr.of(site) if site else None), stack

    def report(self, code: str, message: str, help: str | None = None) -> None:
        """Report a diagnostic at the user's line and continue. It is for errors that the IR cannot represent."""
        if (code, site := self.site().data) not in self._reported:  # An unrolled loop repeats its diagnostics.
            self._reported.add((code, site))
            report(diagnose(code, site, message, help=help))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the current recorder for the duration of a `with` block."""
        token = _RECORDER.set(self)
        try:
            yield
        finally:
            _RECORDER.reset(token)
            self.base_frame = self.kernel_frame = None


_RECORDER: ContextVar[Recorder | None] = ContextVar("recorder", default=None)

active_recorder = _RECORDER.get


def is_tracing() -> bool:
    """Whether this thread is tracing a kernel."""
    return _RECORDER.get() is not None


def current_recorder() -> Recorder:
    """Return the recorder of the kernel being traced. Raises RuntimeError outside a kernel."""
    recorder = _RECORDER.get()
    if recorder is None:
        raise RuntimeError("this NKI function works only inside a kernel; run it with nki.simulate(kernel)(...)")
    return recorder


def current_device() -> Device:
    """Return the target of the kernel being traced, or the default target outside a kernel."""
    recorder = _RECORDER.get()
    return device_named() if recorder is None else recorder.device
