"""Exports a profile to ui.perfetto.dev's JSON Trace Event format. Each core is a process and each engine a thread."""

from __future__ import annotations

import json
from collections.abc import Iterator
from math import ulp
from typing import Any

from nki_compiler.backends.timing.formatting import UNIT_NAMES
from nki_compiler.backends.timing.results import Profile
from nki_compiler.backends.timing.timeline import INTERVAL_NAMES, Event, Fold, live_bytes
from nki_compiler.target.forms import ON_CHIP


def _slice(name: str, core: int, thread: int, start_ns: float, end_ns: float) -> dict[str, Any]:
    """One trace slice. Times are rounded here, because Perfetto drops slices that its own rounding makes overlap."""
    start, end = round(start_ns), round(end_ns)
    ts, dur = start / 1000, (end - start) / 1000
    if ts + dur > end / 1000:  # a reader that adds floats must not see an overlap either
        dur -= 2 * ulp(end / 1000)
    return {"ph": "X", "name": name, "pid": core + 1, "tid": thread, "ts": ts, "dur": dur}


def _instruction(event: Event, thread: int) -> dict[str, Any]:
    op = event.op
    details = {"source": str(op.site), "done_ns": round(event.done_ns), "critical": event.critical}
    details |= {key: op.get(key) for key in ("order", "region") if op.get(key) is not None}
    shown = _slice(op.get("name") or op.form.kind, event.core, thread, event.start_ns, event.end_ns)
    return shown | {"cat": op.form.kind, "args": details}


def _band(fold: Fold) -> dict[str, Any]:
    """The fields that name the loop and the trips of a band of folded trips."""
    count = f"{fold.trips:,} more trip{'s' * (fold.trips > 1)}" if fold.trips else "part of a trip"
    source = str(fold.barrier.site)
    return {"name": f"{count} of the loop at {source}, not drawn", "args": {"source": source, "trips": fold.trips}}


def _core(profile: Profile, core: int) -> Iterator[dict[str, Any]]:
    timeline, names = profile.timeline, ["kernel"]
    for interval in timeline.intervals:
        shown = _slice(INTERVAL_NAMES[interval.kind], core, len(names), interval.start_ns, interval.end_ns)
        yield shown | _band(timeline.folds[interval]) if interval in timeline.folds else shown
    if core == 0:
        names.append("critical path")
        for segment, start, end in timeline.path:
            details = {"cat": segment.bound, "args": {"source": str(segment.op and segment.op.site)}}
            yield _slice(segment.what, core, len(names), start, end) | details
    for engine, name in UNIT_NAMES.items():
        for lane in timeline.lanes(core, engine):
            names.append(name)
            yield from (_instruction(event, len(names)) for event in lane)

    yield {"ph": "M", "name": "process_name", "pid": core + 1, "args": {"name": f"{profile.name}, core {core}"}}
    for thread, name in enumerate(names, 1):
        yield {"ph": "M", "name": "thread_name", "pid": core + 1, "tid": thread, "args": {"name": name}}
        yield {"ph": "M", "name": "thread_sort_index", "pid": core + 1, "tid": thread, "args": {"sort_index": thread}}

    for memory in ON_CHIP:
        for time, live in live_bytes(profile.timeline.lifetimes, core, memory):
            yield {"ph": "C", "name": memory.upper(), "pid": core + 1, "ts": time / 1000, "args": {"bytes": live}}


def trace_json(profile: Profile) -> str:
    events = [event for core in range(profile.lnc) for event in _core(profile, core)]
    about = {"kernel": profile.name, "target": profile.device.name, "time_ns": profile.time_ns}
    about |= {"ranks": profile.ranks, "notice": profile.notice} if profile.ranks > 1 else {}
    return json.dumps({"displayTimeUnit": "ns", "otherData": about, "traceEvents": events}, separators=(",", ":"))
