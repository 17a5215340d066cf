"""The critical path: the chain of work and waits, from the launch to the end, that sets the kernel's time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from nki_compiler.backends.timing.records import Phase, Record, Run, Turn
from nki_compiler.diagnostics import Site
from nki_compiler.dialects.trn import ComputeInstruction, Instruction
from nki_compiler.target.devices import ENGINE_NAMES

COMPUTE, BANDWIDTH, DMA_ISSUE, LATENCY = BOUNDS = ("compute", "bandwidth", "DMA issue", "latency")
REMEDIES = {
    COMPUTE: "narrower dtypes, fused instructions, moving work to an idle engine",
    BANDWIDTH: "fewer bytes, longer contiguous rows, all 128 partitions",
    DMA_ISSUE: "fewer and larger DMAs, static descriptors",
    LATENCY: "more independent work, larger tiles, fewer loop trips",
    "launch": "more work in each call",
}


class Segment(NamedTuple):
    """A stretch of the critical path."""

    op: Instruction | None
    """None for the launch."""
    bound: str
    """One of `BOUNDS`."""
    what: str
    time_ns: float
    """Over all trips."""
    measured: bool
    record: Record | None = None


@dataclass(frozen=True)
class CriticalLine:
    """A line of source and its time on the critical path."""

    site: Site
    time_ns: float
    what: str
    """Where most of that time goes."""


def _held(record: Record) -> tuple[str, str]:
    """What an instruction does while it holds its engine."""
    engine = ENGINE_NAMES[record.op.form.engine]
    if record.cost.transfer:
        return DMA_ISSUE, f"DMA issue on {engine}"
    if isinstance(record.op, ComputeInstruction):
        return COMPUTE, f"{engine} work"
    return LATENCY, "activation table loads" if record.op.form.kind == "act_table_load" else "sequencer instructions"


def _walk(phase: Phase, barrier_measured: bool) -> Iterator[Segment]:
    """From the end of a phase to its start. The segments add up to its time."""
    node, now, trips = phase.last, phase.time_ns, phase.count
    if phase.barrier:
        now = node.done if node else 0.0
        yield Segment(phase.barrier, LATENCY, "loop barriers", trips * (phase.time_ns - now), barrier_measured)
    while node is not None:
        if isinstance(node, Turn):
            record, begin, end = node.record, node.since, node.end
            bound, what = BANDWIDTH, "HBM bandwidth" if node.hbm_bound else "DMA engines"
        else:
            record, begin, end = node, node.start, node.free
            bound, what = _held(node)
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
    """The cost that a segment rests on, as a kernel's author would call it."""
    op = segment.op
    if op is None or segment.record is None:
        return segment.what
    if segment.record.cost.transfer:
        return f"{op.form.kind} at {op.site}"  # its engine only issues it; what is unusual about it stands there
    if isinstance(op, ComputeInstruction):
        return f"{op.form.kind} on {ENGINE_NAMES[op.form.engine]}"
    return _held(segment.record)[1]


def critical_lines(path: Iterable[Segment]) -> list[CriticalLine]:
    """Longest first. A line in a helper counts apart for each call of the helper."""
    by_line: dict[tuple[tuple[str, int], ...], tuple[Site, list[tuple[str, float]]]] = {}
    for segment in path:
        if segment.op is not None:
            site = segment.op.site
            key = tuple((place.file, place.line) for place in (site, *site.callers()))
            by_line.setdefault(key, (site, []))[1].append((segment.what, segment.time_ns))
    summed = [(site, totals(parts)) for site, parts in by_line.values()]
    lines = [CriticalLine(site, sum(parts.values()), next(iter(parts))) for site, parts in summed]
    return sorted(lines, key=lambda line: -line.time_ns)
