"""The profile of a kernel. Only the total time is computed eagerly; every other figure is computed on first use."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing import critical, timeline, usage
from nki_compiler.backends.timing.formatting import duration
from nki_compiler.backends.timing.records import Phase, Run
from nki_compiler.backends.timing.uncertainty import likely_range
from nki_compiler.diagnostics import Site
from nki_compiler.dialects.module import device_of, kernel_name, ranks_of
from nki_compiler.dialects.trn import Instruction, cores_of
from nki_compiler.target.costs import PARAMETERS
from nki_compiler.target.devices import PSUM_BYTES

_NOTICEABLE_SHARE = 0.05
_COLLECTIVES_NOTICE = "The costs of collectives rest on little evidence: one report of a few timings on trn2."


@dataclass(frozen=True)
class Advice:
    """A change to the kernel, and the time that the model gives once it is made."""

    code: str
    finding: str
    change: str
    time_ns: float
    sites: tuple[Site, ...]
    """The lines to change."""

    def outcome(self, before_ns: float) -> str:
        """The end of the sentence that `finding` and `change` begin."""
        return f"the kernel takes {duration(self.time_ns)} ({1 - self.time_ns / before_ns:.0%} less)"


@dataclass(frozen=True)
class Attempt:
    """A change to the kernel that was tried, and does not gain enough to be advice."""

    code: str
    change: str
    time_ns: float | None
    """None if the changed kernel does not fit, or gets a new diagnostic."""
    remedy: str = ""
    """The general remedy that this attempt rules out, if any."""

    def outcome(self, before_ns: float) -> str:
        if self.time_ns is None:
            return "it does not fit, or gets a new diagnostic"
        share = self.time_ns / before_ns - 1
        return f"{duration(self.time_ns)} ({abs(share):.1%} {'more' if share > 0 else 'less'})"


def _as_json(site: Site) -> dict[str, Any]:
    return {"file": site.file, "line": site.line}


class Profile:
    """How long a kernel takes on its device, and why. docs/profile.md explains each figure."""

    def __init__(self, module: ModuleOp, run: Run) -> None:
        self.module = module
        self.name, self.device, self.lnc = kernel_name(module), device_of(module), len(cores_of(module))
        self.ranks = ranks_of(module) or 1
        """The number of ranks. The figures are those of rank 0, with all ranks in step."""
        self.time_ns = run.time_ns
        self.launch_ns = run.launch_ns
        self.advisor: Callable[[], Sequence[Advice | Attempt]] = tuple
        """Computes `advice` and `tried`. The caller sets it, since backends cannot import the compiler."""
        self._run = run

    def __repr__(self) -> str:
        return f"<Profile of {self.name} on {self.device.name}: {duration(self.time_ns)}>"

    @property
    def cycles(self) -> int:
        """The time in cycles of the Tensor engine's clock."""
        return round(self.time_ns * self.device.clock_ghz["tensor"])

    @cached_property
    def engines(self) -> list[usage.EngineUse]:
        return usage.engine_use(self._run)

    @cached_property
    def roofline(self) -> usage.Roofline:
        return usage.roofline(self._run, self.device)

    @cached_property
    def _paths(self) -> dict[Phase, list[critical.Segment]]:
        return critical.phase_paths(self._run, self.lnc, PARAMETERS[self.device].measured)

    @cached_property
    def critical_path(self) -> list[critical.Segment]:
        """The critical path in order, with each loop's trips folded into one. Its times add up to `time_ns`."""
        return critical.critical_path(self._run, self._paths, PARAMETERS[self.device].measured)

    @cached_property
    def bounds(self) -> dict[str, float]:
        """The critical path's time on compute, bandwidth, DMA issue and latency, longest first."""
        nothing = [(bound, 0.0) for bound in critical.BOUNDS]
        return critical.totals([*nothing, *((segment.bound, segment.time_ns) for segment in self.critical_path)])

    @property
    def bound(self) -> str:
        return next(iter(self.bounds))

    @property
    def remedy(self) -> str:
        """The `general_remedy`, without what was `tried` to no gain. Like `advice`, it compiles the kernel again."""
        ruled_out = {attempt.remedy for attempt in self.tried}
        remedies = [remedy for remedy in self.general_remedy.split(", ") if remedy not in ruled_out]
        return ", ".join(remedies) or "none of the changes that were tried"

    @property
    def general_remedy(self) -> str:
        """What helps a kernel with this bound, in general."""
        if self.causes.get("collectives", 0) > self.time_ns / 2:
            return critical.REMEDIES["collectives"]
        return critical.REMEDIES["launch" if self.launch_ns > self.time_ns / 2 else self.bound]

    @cached_property
    def causes(self) -> dict[str, float]:
        """The critical path's time in more detail than `bounds`, longest first."""
        return critical.totals((segment.what, segment.time_ns) for segment in self.critical_path)

    @cached_property
    def lines(self) -> list[critical.CriticalLine]:
        return critical.critical_lines(self.critical_path)

    @cached_property
    def regions(self) -> list[usage.RegionUse]:
        return usage.region_use(self._run, self.critical_path)

    @cached_property
    def _lifetimes(self) -> list[timeline.Lifetime]:
        return timeline.lifetimes(self._run, [core.tensors for core in cores_of(self.module)])

    @cached_property
    def memory(self) -> list[timeline.MemoryUse]:
        sizes = {"sbuf": self.device.sbuf_usable_bytes, "psum": PSUM_BYTES}
        return [timeline.memory_use(self._lifetimes, core, *size) for core in range(self.lnc) for size in sizes.items()]

    @cached_property
    def timeline(self) -> timeline.Timeline:
        return timeline.build_timeline(self._run, self._lifetimes, self._paths)

    @cached_property
    def assumed(self) -> dict[str, float]:
        """The critical path's time on costs that no public timing backs, by instruction, longest first."""
        return critical.totals((critical.cost_name(s), s.time_ns) for s in self.critical_path if not s.measured)

    @property
    def range_ns(self) -> tuple[float, float]:
        """The least and the greatest time that the device is likely to take. Assumed costs widen the range."""
        return likely_range(self.time_ns, self.bound, sum(self.assumed.values()) / self.time_ns)

    @property
    def notice(self) -> str | None:
        """A warning for the reader if much of the estimate is based on assumed costs, or if it has collectives."""
        notice = self._assumption_notice()
        if any(use.engine == "collectives" for use in self.engines):
            return f"{notice or ''} {_COLLECTIVES_NOTICE}".lstrip()
        return notice

    def _assumption_notice(self) -> str | None:
        if not PARAMETERS[self.device].measured:
            return (
                f"The costs of {self.device.name} are assumed: they are those measured on trn2, adjusted as documented."
            )
        share = sum(self.assumed.values()) / self.time_ns
        if share < _NOTICEABLE_SHARE:
            return None
        return (
            f"{share:.0%} of this time rests on assumed costs, not measured ones: {', '.join(list(self.assumed)[:4])}."
        )

    @cached_property
    def _trials(self) -> Sequence[Advice | Attempt]:
        return self.advisor()

    @cached_property
    def advice(self) -> list[Advice]:
        """Suggested changes, best first. This compiles and times the kernel again for each change that might help."""
        return [trial for trial in self._trials if isinstance(trial, Advice)]

    @property
    def tried(self) -> list[Attempt]:
        """The changes that were tried for `advice`, and gain too little or nothing."""
        return [trial for trial in self._trials if isinstance(trial, Attempt)]

    def executions(self) -> dict[Instruction, int]:
        """How often each instruction runs."""
        counts: Counter[Instruction] = Counter()
        for _, _, record, trips in usage.counted_records(self._run):
            counts[record.op] += trips
        return counts

    def busy_times(self) -> dict[Instruction, float]:
        """How long each instruction holds its engine and the DMA engines, over all its runs."""
        busy: defaultdict[Instruction, float] = defaultdict(float)
        for _, _, record, trips in usage.counted_records(self._run):
            busy[record.op] += trips * (record.cost.issue_ns + record.cost.transfer_ns)
        return busy

    def instruction_times(self) -> dict[tuple[int, int], tuple[float, float]]:
        """For each (core, order), when the instruction first starts and when that run of it is done."""
        times: dict[tuple[int, int], tuple[float, float]] = {}
        for phase in self._run.phases:
            for (core, _), records in phase.records.items():
                for record in records:
                    if (order := record.op.get("order")) is not None:
                        times.setdefault((core, order), (phase.first_ns + record.start, phase.first_ns + record.done))
        return times

    def to_json(self, *, advice: bool = True) -> dict[str, Any]:
        """The figures as plain data for `json.dumps`. `advice=False` avoids the compiles that advice needs."""
        figures = {
            "kernel": self.name,
            "target": self.device.name,
            "lnc": self.lnc,
            "ranks": self.ranks,
            "time_ns": self.time_ns,
            "range_ns": list(self.range_ns),
            "cycles": self.cycles,
            "launch_ns": self.launch_ns,
            "bound": self.bound,
            "bounds_ns": self.bounds,
            "causes_ns": self.causes,
            "roofline": asdict(self.roofline),
            "engines": [asdict(engine) for engine in self.engines],
            "memory": [asdict(memory) for memory in self.memory],
            "critical_lines": [
                _as_json(line.site)
                | {
                    "calls": [_as_json(call) for call in line.site.callers()],
                    "time_ns": line.time_ns,
                    "what": line.what,
                }
                for line in self.lines
            ],
            "regions": [asdict(region) for region in self.regions],
            "assumed_ns": self.assumed,
            "notice": self.notice,
        }
        if advice:
            figures["advice"] = [
                vars(item) | {"sites": [_as_json(site) for site in item.sites]} for item in self.advice
            ]
            figures["tried"] = [
                {"code": each.code, "change": each.change, "time_ns": each.time_ns} for each in self.tried
            ]
        return figures
