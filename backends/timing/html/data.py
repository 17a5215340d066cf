"""Encodes a profile for the page's scripts. static/model.js decodes it.

Anything that grows with the kernel is stored as a table of delta-encoded integer columns, which compresses well. A
string is stored in a table as its index in `texts`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.backends.assembly import Assembler, one_line
from nki_compiler.backends.listing import ENGINE_TITLES, describe, instruction_lines
from nki_compiler.backends.timing.critical import BOUNDS
from nki_compiler.backends.timing.formatting import UNIT_NAMES
from nki_compiler.backends.timing.html.locations import NONE, Locations
from nki_compiler.backends.timing.html.tiles import MemoryTiles
from nki_compiler.backends.timing.results import Profile
from nki_compiler.backends.timing.timeline import INTERVAL_NAMES, live_bytes
from nki_compiler.dialects import trn

Table: TypeAlias = dict[str, list[int]]

_TICKS_PER_NS = 10
"""The resolution of the columns whose names end in Ns."""


def _table(columns: str, rows: Iterable[Sequence[float]]) -> Table:
    names = columns.split()
    values = np.array(list(rows), np.float64).reshape(-1, len(names))
    values *= [_TICKS_PER_NS if name.endswith("Ns") else 1 for name in names]
    deltas = np.diff(values.round().astype(np.int64), axis=0, prepend=0)
    return {name: deltas[:, column].tolist() for column, name in enumerate(names)}


class _Encoder:
    def __init__(self, profile: Profile, locations: Locations) -> None:
        self.profile, self.locations, self.cores = profile, locations, trn.cores_of(profile.module)
        self.assemblers = [Assembler(core) for core in self.cores]
        self.streams = {(n, e): ops for n, core in enumerate(self.cores) for e, ops in core.streams().items() if ops}
        self.ops = {op: n for n, op in enumerate(op for ops in self.streams.values() for op in ops)}
        self.texts = {"": 0}

    def text(self, text: str | None) -> int:
        return self.texts.setdefault(text or "", len(self.texts))

    def op(self, op: trn.Instruction | None) -> int:
        return NONE if op is None else self.ops[op]

    def op_rows(self) -> Iterator[Sequence[float]]:
        runs, busy = self.profile.executions(), self.profile.busy_times()
        critical: defaultdict[trn.Instruction | None, float] = defaultdict(float)
        for segment in self.profile.critical_path:
            critical[segment.op] += segment.time_ns
        for stream, ops in enumerate(self.streams.values()):
            for op in ops:
                name, region = one_line(op.get("name") or op.form.kind), one_line(op.get("region", ""))
                counts = op.get("order", NONE), runs.get(op, 0), busy.get(op, 0), critical.get(op, 0)
                yield stream, self.locations.number(op.site), self.text(name), self.text(region), *counts

    def listing_rows(self) -> Iterator[Sequence[float]]:
        text = self.text
        for (core, _), ops in self.streams.items():
            for op in ops:
                if type(op) is trn.LabelOp:
                    yield self.ops[op], 0, text(describe(op, self.cores[core])), 0
                    continue
                for mnemonic, operands, semaphores in instruction_lines(op, self.assemblers[core]):
                    yield self.ops[op], text(mnemonic), text(operands), text(semaphores)

    def events(self) -> dict[str, Any]:
        """The engines and their events. Events are sorted by lane, and then by time."""
        rows: list[Sequence[float]] = []
        engines = []
        for use in self.profile.engines:
            edges = [len(rows)]
            for lane in self.profile.timeline.lanes(use.core, use.engine):
                for event in lane:
                    times = event.start_ns, event.end_ns, event.done_ns
                    cause = self.text(event.waited_for), self.op(event.released_by)
                    rows.append((self.ops[event.op], *times, event.critical, *cause))
                edges.append(len(rows))
            if len(edges) > 1:
                about = {"core": use.core, "id": use.engine, "name": UNIT_NAMES[use.engine], "busy": use.busy_share}
                engines.append(about | {"laneEdges": edges})
        return {"engines": engines, "events": _table("op startNs endNs doneNs critical waitedFor releasedBy", rows)}

    def interval_rows(self) -> Iterator[Sequence[float]]:
        timeline = self.profile.timeline
        for interval in timeline.intervals:
            fold = timeline.folds.get(interval)
            loop = (True, self.locations.number(fold.barrier.site), fold.trips) if fold else (False, NONE, 0)
            yield interval.start_ns, interval.end_ns, self.text(INTERVAL_NAMES[interval.kind]), *loop

    def memory(self, tiles: MemoryTiles) -> dict[str, Any]:
        title, use, lifetimes, groups = tiles
        ranks = {member: rank for rank, group in enumerate(groups) for member in group.members}
        titles: dict[object, int] = {}
        rows = []
        for index, lifetime in enumerate(lifetimes):
            tensor, span = lifetime.tensor, (lifetime.start_ns, lifetime.end_ns)
            buffer, location = tensor.buffer, self.locations.number(tensor.site)
            if (key := (tensor.name, location, buffer)) not in titles:
                titles[key] = self.text(one_line(f"{tensor.display_name} {buffer.dtype.short}{list(buffer.shape)}"))
            rows.append((*span, tensor.address, buffer.bytes, tensor.partition, location, titles[key], ranks[index]))
        return {
            "core": use.core,
            "name": use.memory.upper(),
            "title": title,
            "capacity": use.capacity_bytes,
            "peak": use.peak_bytes,
            "peakNs": round(use.peak_ns * _TICKS_PER_NS) / _TICKS_PER_NS,
            "tiles": _table("startNs endNs address bytes partition location title group", rows),
            "live": _table("startNs bytes", live_bytes(lifetimes, use.core, use.memory)),
        }


def page_data(profile: Profile, memories: Iterable[MemoryTiles], locations: Locations) -> dict[str, Any]:
    encoder, timeline = _Encoder(profile, locations), profile.timeline
    path = ((encoder.op(s.op), *span, BOUNDS.index(s.bound), encoder.text(s.what)) for s, *span in timeline.path)
    return {
        "timeNs": profile.time_ns,
        "ticksPerNs": _TICKS_PER_NS,
        "cores": profile.lnc,
        "bounds": BOUNDS,
        "streams": [f"Core {core}, " * (profile.lnc > 1) + ENGINE_TITLES[engine] for core, engine in encoder.streams],
        "ops": _table("stream location name region order runs busyNs criticalNs", encoder.op_rows()),
        "listing": _table("op mnemonic operands semaphores", encoder.listing_rows()),
        **encoder.events(),
        "path": _table("op startNs endNs bound what", path),
        "intervals": _table("startNs endNs name skipped location trips", encoder.interval_rows()),
        "memories": [encoder.memory(tiles) for tiles in memories],
        # These three come last, because the others add to them.
        "locations": _table("file line caller", locations.rows),
        "files": locations.files(),
        "texts": list(encoder.texts),
    }
