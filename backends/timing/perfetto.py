"""A profile as a trace for ui.perfetto.dev, in the JSON Trace Event format: a process a core, a thread an engine."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from nki_compiler.backends.timing.results import Profile
from nki_compiler.backends.timing.timeline import Event, live_bytes
from nki_compiler.target.devices import ENGINE_NAMES, ENGINES
from nki_compiler.target.forms import ON_CHIP

_INTERVAL_NAMES = {"launch": "launch", "barrier": "loop barrier", "repeats": "further trips, not drawn"}
_INTERVAL_THREAD = 1
_FIRST_ENGINE_THREAD = 2
_FIRST_DMA_THREAD = _FIRST_ENGINE_THREAD + len(ENGINES)


def _slice(name: str, core: int, thread: int, start_ns: float, end_ns: float) -> dict[str, Any]:
    """Perfetto counts whole nanoseconds, and drops slices of one thread that rounding makes overlap."""
    start, end = round(start_ns), round(end_ns)
    return {"ph": "X", "name": name, "pid": core + 1, "tid": thread, "ts": start / 1000, "dur": (end - start) / 1000}


def _instruction(event: Event, thread: int) -> dict[str, Any]:
    op = event.op
    details = {"source": str(op.site), "done_ns": round(event.done_ns), "critical": event.critical}
    details |= {key: op.get(key) for key in ("order", "region") if op.get(key) is not None}
    shown = _slice(op.get("name") or op.form.kind, event.core, thread, event.start_ns, event.end_ns)
    return shown | {"cat": op.form.kind, "args": details}


def _core(profile: Profile, core: int) -> Iterator[dict[str, Any]]:
    for interval in profile.timeline.intervals:
        yield _slice(_INTERVAL_NAMES[interval.kind], core, _INTERVAL_THREAD, interval.start_ns, interval.end_ns)
    lanes: list[float] = []  # transfers that overlap take a thread each
    for event in profile.timeline.events:
        if event.core == core and event.engine != "dma":
            yield _instruction(event, _FIRST_ENGINE_THREAD + ENGINES.index(event.engine))
        elif event.core == core:
            lane = next((n for n, free in enumerate(lanes) if free <= event.start_ns), len(lanes))
            lanes[lane : lane + 1] = [event.end_ns]
            yield _instruction(event, _FIRST_DMA_THREAD + lane)

    yield {"ph": "M", "name": "process_name", "pid": core + 1, "args": {"name": f"{profile.name}, core {core}"}}
    names = ["kernel", *(ENGINE_NAMES[engine] for engine in ENGINES), *["DMA"] * len(lanes)]
    for thread, name in enumerate(names, _INTERVAL_THREAD):
        yield {"ph": "M", "name": "thread_name", "pid": core + 1, "tid": thread, "args": {"name": name}}
        yield {"ph": "M", "name": "thread_sort_index", "pid": core + 1, "tid": thread, "args": {"sort_index": thread}}

    for memory in ON_CHIP:
        for time, live in live_bytes(profile.timeline.lifetimes, core, memory):
            yield {"ph": "C", "name": memory.upper(), "pid": core + 1, "ts": time / 1000, "args": {"bytes": live}}


def trace_json(profile: Profile) -> str:
    events = [event for core in range(profile.lnc) for event in _core(profile, core)]
    about = {"kernel": profile.name, "target": profile.device.name, "time_ns": profile.time_ns}
    return json.dumps({"displayTimeUnit": "ns", "otherData": about, "traceEvents": events}, separators=(",", ":"))
