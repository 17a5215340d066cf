"""The state of one core's trace: where the next op goes, and what it inherits."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from nki_compiler.diagnostics import CompileError, Site, diagnose, report
from nki_compiler.diagnostics.progress import advance
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.building import append
from nki_compiler.dialects.nki import Instruction
from nki_compiler.target.devices import Device, device_named
from nki_compiler.target.forms import Form
from nki_compiler.target.limits import Limits
from nki_compiler.tracer.context.sites import Position, SpanTables, site_of

Peek = Callable[[ModuleOp], np.ndarray[Any, Any]]

_PROGRESS_INTERVAL = 4096


@dataclass(eq=False, repr=False)
class Recorder:
    """Ops are appended to `block`, which is the core's own or that of the innermost device loop."""

    module: ModuleOp
    block: Block
    definition: SiteAttr
    device: Device
    limits: Limits
    core: int
    cores: int
    peek: Peek | None
    count: int
    """Ops so far, those of earlier cores included."""

    loop_depth: int = 0
    labels: int = 0
    regions: list[tuple[str, Site]] = field(default_factory=list)
    """The open profiler regions, outermost first."""
    in_order: list[Instruction] | None = None
    """The instructions of the open `no_reorder` block."""
    named: dict[str, list[Instruction]] = field(default_factory=dict)
    identities: dict[tuple[int, str], Any] = field(default_factory=dict)
    """The constants behind `shared_identity_matrix`, by size and dtype."""
    forms: dict[tuple[object, ...], Form] = field(default_factory=dict)

    base_frame: FrameType | None = None
    """Our frame that calls the kernel."""
    kernel_frame: FrameType | None = None
    _sites: dict[tuple[int, ...], tuple[SiteAttr, list[Position]]] = field(default_factory=dict)
    _spans: SpanTables = field(default_factory=dict)
    _next_check: int = 0

    def add(self, op: Operation) -> None:
        self.count += 1
        if self.count > self._next_check:
            self._check_count()
        append(self.block, op)

    def _check_count(self) -> None:
        limit = self.limits.max_instructions
        if self.count > limit:
            message = f"the kernel unrolls to more than {limit:,} operations"
            raise CompileError([diagnose("too-many-instructions", self.site().data, message)])
        advance("tracing", self.count)
        self._next_check = min(limit, self.count + _PROGRESS_INTERVAL)

    def site(self) -> SiteAttr:
        """Where the user's code stands now. Hashing a code object is slow, so the cache goes by identities."""
        key: tuple[int, ...] = ()
        frame, base = sys._getframe(1).f_back, self.base_frame
        while frame is not base and frame is not None:
            key += (id(frame.f_code), frame.f_lasti)
            frame = frame.f_back
        known = self._sites.get(key)
        if known is None:
            known = self._sites[key] = self._new_site(sys._getframe(1).f_back)
        return known[0]

    def _new_site(self, frame: FrameType | None) -> tuple[SiteAttr, list[Position]]:
        """The site, and the code objects of its key, which must stay alive as long as the key."""
        stack = []
        while frame is not self.base_frame and frame is not None:
            stack.append((frame.f_code, frame.f_lasti))
            if frame.f_back is self.base_frame and self.kernel_frame is None:
                self.kernel_frame = frame
            frame = frame.f_back
        site = site_of(stack, self._spans)
        return (SiteAttr.of(site) if site else self.definition), stack

    def report(self, code: str, message: str, help: str | None = None) -> None:
        """Report a fault that the dialect cannot hold, at the user's line, and go on."""
        report(diagnose(code, self.site().data, message, help=help))

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = _RECORDER.set(self)
        try:
            yield
        finally:
            _RECORDER.reset(token)
            self.base_frame = self.kernel_frame = None


_RECORDER: ContextVar[Recorder | None] = ContextVar("recorder", default=None)

active_recorder = _RECORDER.get


def is_tracing() -> bool:
    """Whether this thread is inside a kernel."""
    return _RECORDER.get() is not None


def current() -> Recorder:
    recorder = _RECORDER.get()
    if recorder is None:
        raise RuntimeError("this NKI function works only inside a kernel; run it with nki.simulate(kernel)(...)")
    return recorder


def current_device() -> Device:
    """The target of the kernel being traced. Outside a kernel it is the default one."""
    recorder = _RECORDER.get()
    return device_named() if recorder is None else recorder.device
