"""Engine utilization, profiler regions and the roofline, derived from the records of a simulation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nki_compiler.backends.timing.critical import Segment, totals
from nki_compiler.backends.timing.records import DmaSlice, Record, Run
from nki_compiler.target.costs import PARAMETERS
from nki_compiler.target.devices import DMA_ENGINES, ENGINE_NAMES, Device


@dataclass(frozen=True)
class EngineUse:
    """The utilization of one engine of one core. Its busy and idle times add up to the kernel's time."""

    core: int
    engine: str
    """The engine's name, "dma" for the mean of the 16 DMA engines, or "collectives" if the kernel has any."""
    instructions: int
    busy_ns: float
    busy_share: float
    idle_ns: dict[str, float]
    """Idle time by cause, longest first."""


@dataclass(frozen=True)
class Roofline:
    """Lower bounds on the kernel's time, from its arithmetic alone and from its HBM traffic alone."""

    engine: str
    """The engine whose arithmetic takes longest at its peak rate. `flops` and `compute_ns` refer to it."""
    flops: int
    hbm_bytes: int
    compute_ns: float
    memory_ns: float
    peak_gbps: float
    share: float
    """The greater of the two times over the kernel's time: 1 lies on the roofline."""

    @property
    def peak_gflops(self) -> float:
        """The engine's peak rate for the dtypes and modes that the kernel uses."""
        return self.flops / self.compute_ns if self.compute_ns else 0.0


@dataclass(frozen=True)
class RegionUse:
    """A profiler region. Its figures include those of the regions inside it."""

    name: str
    """The open regions, outermost first, joined by `|`."""
    instructions: int
    critical_ns: float
    busy_ns: dict[str, float]
    """Busy time by engine, summed over all cores."""


def counted_records(run: Run) -> Iterator[tuple[int, str, Record, int]]:
    """Yield (core, engine, record, the number of times that it runs) for every record."""
    for phase in run.phases:
        for (core, engine), records in phase.records.items():
            for record in records:
                yield core, engine, record, phase.count


def stall_cause(record: Record) -> str:
    """What kept an instruction from starting when its engine was free."""
    cause = record.cause
    if record.stall == "port":
        return "shared port"
    if record.stall == "peer":
        return "other core"
    if isinstance(cause, DmaSlice) and cause.record.op.form.queue == "collective":
        return "collectives"
    if isinstance(cause, DmaSlice):
        return "DMA loads" if cause.record.op.form["dst"].on_chip else "DMA stores"
    assert cause is not None
    engine = cause.op.form.engine
    return "own results" if engine == record.op.form.engine else ENGINE_NAMES[engine]


def _idle(run: Run, stream: tuple[int, str]) -> Iterator[tuple[str, float]]:
    yield "launch", run.launch_ns
    for phase in run.phases:
        free = 0.0
        for record in phase.records[stream]:
            if record.stall:
                yield stall_cause(record), phase.count * (record.start - free)
            free = record.free
        if phase.time_ns > free:
            yield "loop barriers" if phase.barrier else "no work left", phase.count * (phase.time_ns - free)


def engine_use(run: Run) -> list[EngineUse]:
    busy: defaultdict[tuple[int, str], float] = defaultdict(float)
    instructions: Counter[tuple[int, str]] = Counter()
    for core, engine, record, trips in counted_records(run):
        cost = record.cost
        busy[core, engine] += trips * cost.issue_ns
        instructions[core, engine] += trips * (cost.issue_ns > 0)
        if transfer := cost.transfer:
            share = len(transfer.engines) / DMA_ENGINES if transfer.link_ns is None else 1
            busy[core, transfer.unit] += trips * cost.transfer_ns * share
            instructions[core, transfer.unit] += trips

    def use(key: tuple[int, str], idle: Iterable[tuple[str, float]]) -> EngineUse:
        return EngineUse(*key, instructions[key], busy[key], busy[key] / run.time_ns, totals(idle))

    uses = [use(stream, _idle(run, stream)) for stream in run.phases[0].records]
    for core in range(len(run.phases[0].slices)):
        held = sum(
            phase.count * (dma_slice.end - dma_slice.start) * len(dma_slice.record.cost.transfer.engines) / DMA_ENGINES
            for phase in run.phases
            for dma_slice in phase.slices[core]
            if dma_slice.record.cost.transfer
        )
        idle = {"launch": run.launch_ns, "HBM": held - busy[core, "dma"], "no work": run.time_ns - run.launch_ns - held}
        uses.append(use((core, "dma"), (item for item in idle.items() if item[1] > 1e-9 * run.time_ns)))
        if instructions[key := (core, "collectives")]:
            uses.append(use(key, [("launch", run.launch_ns), ("no work", run.time_ns - run.launch_ns - busy[key])]))
    return sorted(uses, key=lambda engine: engine.core)


def roofline(run: Run, device: Device) -> Roofline:
    peak: defaultdict[tuple[int, str], float] = defaultdict(float)
    flops: Counter[str] = Counter()
    traffic = carried = 0  # a byte from HBM to HBM is traffic twice, but a DMA engine carries it once
    for core, engine, record, trips in counted_records(run):
        if transfer := record.cost.transfer:
            traffic += trips * transfer.hbm_bytes
            carried += trips * min(transfer.bytes, transfer.hbm_bytes)
        elif record.cost.flops:
            peak[core, engine] += trips * record.cost.peak_ns
            flops[engine] += trips * record.cost.flops
    (_, engine), compute_ns = max(peak.items(), key=lambda item: item[1], default=((0, "tensor"), 0.0))
    table, cores = PARAMETERS[device], len(run.phases[0].slices)
    dma_gbps = cores * DMA_ENGINES * table.dma_engine_gbps
    memory_ns = max(traffic / table.hbm_gbps, carried / dma_gbps)
    bandwidth = traffic / memory_ns if traffic else min(table.hbm_gbps, dma_gbps)
    share = max(compute_ns, memory_ns) / run.time_ns
    return Roofline(engine, flops[engine], traffic, compute_ns, memory_ns, bandwidth, share)


def _enclosing(region: str) -> list[str]:
    names = region.split("|") if region else []
    return ["|".join(names[: depth + 1]) for depth in range(len(names))]


def region_use(run: Run, path: Iterable[Segment]) -> list[RegionUse]:
    busy: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)
    instructions: Counter[str] = Counter()
    for _, engine, record, trips in counted_records(run):
        for name in _enclosing(record.op.get("region", "")):
            instructions[name] += trips
            busy[name].append((engine, trips * record.cost.issue_ns))
            if record.cost.transfer:
                busy[name].append((record.cost.transfer.unit, trips * record.cost.transfer_ns))
    critical = totals((name, s.time_ns) for s in path if s.op for name in _enclosing(s.op.get("region", "")))
    names = sorted(busy, key=lambda name: name.split("|"))
    return [RegionUse(name, instructions[name], critical.get(name, 0.0), totals(busy[name])) for name in names]
