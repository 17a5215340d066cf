"""Decides which 64-bit integer torch arguments are narrowed to 32 bits, as they are on the way to a device.

An argument keeps its 64 bits only if the kernel uses it as a 64-bit scalar, or copies it to or from a tensor that the
kernel itself declares with 64 bits. The kernel is traced with every argument narrowed, and that trace shows the uses.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from nki_compiler.diagnostics import Diagnostic, collecting, report
from nki_compiler.dialects import nki
from nki_compiler.pipeline import Pipeline
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import Traced
from nki_compiler.tracer.arguments import Call
from nki_compiler.tracer.context.trace import Trace, Value


class _Attempt(NamedTuple):
    """A trace for one choice of widths, with the diagnostics that tracing reported."""

    traced: Traced
    diagnostics: list[Diagnostic]

    def error_count(self, limits: Limits) -> int:
        with collecting() as found:
            Pipeline(found, limits=limits).run(self.traced.module, "verified", "verified")
        return sum(each.severity == "error" for each in (*self.diagnostics, *found)) + (self.traced.failure is not None)


def trace_narrowed(call: Call, trace: Callable[[Call], Traced], limits: Limits) -> Traced:
    """Trace a call with its 64-bit torch arguments narrowed, except those whose 64 bits the kernel uses."""
    candidates = {position for position, tensor in enumerate(call.tensors) if tensor.spec.narrowed() != tensor.spec}
    if not candidates:
        return trace(call)

    def attempt(wide: Collection[int]) -> _Attempt:
        tensors = [
            tensor if position in wide else tensor._replace(spec=tensor.spec.narrowed())
            for position, tensor in enumerate(call.tensors)
        ]
        with collecting() as found:
            return _Attempt(trace(replace(call, tensors=tensors)), found)

    best = narrow = attempt(())
    if narrow.traced.failure is None:
        declared, scalars = _wide_uses(narrow.traced.trace)
        choices = [candidates & (declared | scalars), candidates & declared]
    else:
        choices = [] if narrow.traced.failure.diagnostic.code == "too-many-instructions" else [candidates]
    if wider := [attempt(wide) for wide in dict.fromkeys(map(frozenset, choices)) if wide]:
        # A scalar may also need to be narrow, for example as a loop bound. The verifier knows those rules.
        best = min([*wider, narrow], key=lambda each: each.error_count(limits))
    for diagnostic in best.diagnostics:
        report(diagnostic)
    return best.traced


def _wide_uses(trace: Trace) -> tuple[set[int], set[int]]:
    """The positions of the arguments that DMA copies connect to a 64-bit tensor, and to a scalar load or store."""
    declared: set[int] = set()
    scalars: set[int] = set()
    for core in trace.cores:
        copies: defaultdict[Value, set[Value]] = defaultdict(set)
        wide: set[Value] = set()
        for entry in core.entries:
            if entry.op is nki.DmaCopyOp and (form := entry.form):
                buffers = dict(zip(form.roles, entry.operands))
                copies[buffers["src"]].add(buffers["dst"])
                copies[buffers["dst"]].add(buffers["src"])
                wide.update(buffers[role] for role in ("src", "dst") if form[role].dtype.size == 8)
        moved = {entry.operands[0] for entry in core.entries if entry.op in (nki.ScalarLoadOp, nki.ScalarStoreOp)}
        arguments = [value for value, entry in enumerate(core.entries) if entry.op is nki.ArgumentOp]
        for positions, roots in (declared, wide), (scalars, moved):
            connected = _reachable(roots, copies)
            positions.update(position for position, argument in enumerate(arguments) if argument in connected)
    return declared, scalars


def _reachable(roots: set[Value], edges: defaultdict[Value, set[Value]]) -> set[Value]:
    reached, frontier = set(roots), roots
    while frontier := {neighbour for buffer in frontier for neighbour in edges[buffer]} - reached:
        reached |= frontier
    return reached
