"""The critical path: the chain of work and waits, from the launch to the end, that sets the kernel's time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

from nki_compiler.backends.timing.records import DmaSlice, Phase, Record, Run
from nki_compiler.diagnostics import Site
from nki_compiler.dialects.trn import ActTableLoadOp, ComputeInstruction, Instruction
from nki_compiler.target.devices import ENGINE_NAMES

COMPUTE, BANDWIDTH, DMA_ISSUE, LATENCY = BOUNDS = ("compute", "bandwidth", "DMA issue", "latency")
REMEDIES = {
    COMPUTE: "narrower dtypes, fused instructions, moving work to an idle engine",
    BANDWIDTH: "fewer bytes, longer contiguous rows, all 128 partitions",
    DMA_ISSUE: "fewer and larger DMAs, static descriptors",
    LATENCY: "more independent work, larger tiles, fewer loop trips",
    "launch": "more work in each call",
    "collectives": "fewer or smaller collectives, independent work to overlap them with",
}


class Segment(NamedTuple):
    """One segment of the critical path: an instruction's work, or a wait for it."""

    op: Instruction | None
    """The instruction, or None for the launch."""
    bound: str
    """One of `BOUNDS`."""
    what: str
    time_ns: float
    """Its time, summed over all trips."""
    measured: bool
    record: Record | None = None


@dataclass(frozen=True)
class CriticalLine:
    """A line of source and its time on the critical path."""

    site: Site
    time_ns: float
    what: str
    """Where most of that time goes."""


def _engine_activity(record: Record) -> tuple[str, str]:
    """The bound and the description of the time for which an instruction occupies its engine."""
    engine = ENGINE_NAMES[record.op.form.engine]
    if record.cost.transfer:
        return DMA_ISSUE, f"DMA issue on {engine}"
    if isinstance(record.op, ComputeInstruction):
        return COMPUTE, f"{engine} work"
    return LATENCY, "activation table loads" if isinstance(record.op, ActTableLoadOp) else "sequencer instructions"


def _walk(phase: Phase, barrier_measured: bool) -> Iterator[Segment]:
    """Yield the critical path of a phase backwards, from its end. The segments add up to the phase's time."""
    node, now, trips = phase.last, phase.time_ns, phase.count
    if phase.barrier:
        now = node.done if node else 0.0
        yield Segment(phase.barrier, LATENCY, "loop barriers", trips * (phase.time_ns - now), barrier_measured)
    while node is not None:
        if isinstance(node, DmaSlice):
            record, begin, end = node.record, node.since, node.end
            bound, what = BANDWIDTH, "HBM bandwidth" if node.hbm_bound else "DMA engines"
            if record.cost.transfer and (link_ns := record.cost.transfer.link_ns) is not None:
                bound, what = BANDWIDTH if 2 * link_ns > record.cost.transfer_ns else LATENCY, "collectives"
        else:
            record, begin, end = node, node.start, node.free
            bound, what = _engine_activity(node)
        op, measured = record.op, record.cost.measured
        if now > end:
            wait = "DMA latency" if record.cost.transfer else "waits for results"
            yield Segment(op, LATENCY, wait, trips * (now - end), measured, record)
            now = end
        if now > begin:
            yield Segment(op, bound, what, trips * (now - begin), measured, record)
            now = begin
        node = node.cause


def phase_paths(run: Run, cores: int, device_measured: bool) -> dict[Phase, list[Segment]]:
    """The critical path through each phase, from its start."""
    return {phase: list(_walk(phase, device_measured and cores > 1))[::-1] for phase in run.phases}


def critical_path(run: Run, paths: Mapping[Phase, list[Segment]], device_measured: bool) -> list[Segment]:
    return [Segment(None, LATENCY, "launch", run.launch_ns, device_measured), *chain.from_iterable(paths.values())]


def totals(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The sum for each name, largest first."""
    sums: defaultdict[str, float] = defaultdict(float)
    for name, time in pairs:
        sums[name] += time
    return dict(sorted(sums.items(), key=lambda item: -item[1]))


def cost_name(segment: Segment) -> str:
    """The name, in a kernel author's terms, of the cost that a segment's time is based on."""
    op = segment.op
    if op is None or segment.record is None:
        return segment.what
    if segment.record.cost.transfer:
        return f"{op.form.kind} at {op.site}"  # a DMA's cost depends on its operands, not on its engine
    if isinstance(op, ComputeInstruction):
        return f"{op.form.kind} on {ENGINE_NAMES[op.form.engine]}"
    return _engine_activity(segment.record)[1]


def critical_lines(path: Iterable[Segment]) -> list[CriticalLine]:
    """The source lines on the critical path, longest first. A helper's line counts separately for each call."""
    by_line: dict[tuple[tuple[str, int], ...], tuple[Site, list[tuple[str, float]]]] = {}
    for segment in path:
        if segment.op is not None:
            site = segment.op.site
            calls = ((place.file, place.line) for place in (site, *site.callers()))
            key = tuple(line for line, _ in groupby(calls))  # a lambda's line is often that of its caller too
            by_line.setdefault(key, (site, []))[1].append((segment.what, segment.time_ns))
    summed = [(site, totals(parts)) for site, parts in by_line.values()]
    lines = [CriticalLine(site, sum(parts.values()), next(iter(parts))) for site, parts in summed]
    return sorted(lines, key=lambda line: -line.time_ns)
