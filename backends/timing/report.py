"""Renders a profile for the terminal. User text is wrapped in `Text`, so that rich does not read it as markup."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator
from itertools import islice

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from nki_compiler.backends.timing.formatting import (
    LEAST_SHARE,
    UNIT_NAMES,
    duration,
    duration_range,
    percent,
    place,
    shares,
    size,
)
from nki_compiler.backends.timing.results import Profile

_LINES_SHOWN = 8
_BAR_CELLS = 10


def _plain(text: str, style: str = "") -> Text:
    """Text without control characters, which the terminal would take as commands."""
    return Text("".join(char if char.isprintable() else " " for char in text), style)


def _table(headers: Iterable[str], rows: Iterable[Iterable[str]], right: Iterable[int] = ()) -> Table:
    columns = [Column(h, justify="right" if n in right else "left", overflow="fold") for n, h in enumerate(headers)]
    table = Table(*columns, box=None, pad_edge=False, header_style="bold", show_header=any(c.header for c in columns))
    for row in rows:
        table.add_row(*map(_plain, row))
    return table


def _summary(profile: Profile, advice: bool) -> Iterator[tuple[str, str]]:
    time, roof, clock = profile.time_ns, profile.roofline, profile.device.clock_ghz["tensor"]
    yield "time", f"{duration(time)}, {profile.cycles:,} cycles at {clock} GHz ({duration(profile.launch_ns)} launch)"
    yield "likely", f"{duration_range(profile.range_ns)} on a device"
    yield "bound", shares(profile.bounds, time, len(profile.bounds))
    yield "spent on", shares(profile.causes, time, 4)
    yield "what helps", profile.remedy if advice else profile.general_remedy
    needs = [f"{size(roof.hbm_bytes)} of HBM traffic needs {duration(roof.memory_ns)}"]
    if roof.flops:
        needs.append(f"{UNIT_NAMES[roof.engine]} arithmetic {duration(roof.compute_ns)}")
    yield "roofline", f"{percent(roof.share)} reached: {', '.join(needs)}"
    for memory in ("sbuf", "psum"):
        use = max((use for use in profile.memory if use.memory == memory), key=lambda use: use.peak_bytes)
        share = use.peak_bytes / use.capacity_bytes
        yield (
            f"peak {memory.upper()}",
            f"{size(use.peak_bytes)} of {size(use.capacity_bytes)} a partition ({percent(share)})",
        )


def _engines(profile: Profile) -> Iterator[tuple[str, ...]]:
    for use in profile.engines:
        name = UNIT_NAMES[use.engine] + (f" {use.core}" if profile.lnc > 1 else "")
        bar = ("█" * round(_BAR_CELLS * use.busy_share)).ljust(_BAR_CELLS, "·")
        idle = shares(use.idle_ns, profile.time_ns) if use.instructions else "unused"
        yield name, percent(use.busy_share), bar, f"{use.instructions:,}", idle


def _lines(profile: Profile) -> Iterator[tuple[str, ...]]:
    for line in profile.lines[:_LINES_SHOWN]:
        if (share := line.time_ns / profile.time_ns) >= LEAST_SHARE:
            source = linecache.getline(line.site.file, line.site.line).strip()
            yield f"{share:.0%}", place(line.site), line.what, source


def _regions(profile: Profile) -> Iterator[tuple[str, ...]]:
    for region in profile.regions:
        *outer, name = region.name.split("|")
        busy = ", ".join(f"{UNIT_NAMES[e]} {duration(time)}" for e, time in islice(region.busy_ns.items(), 2))
        yield "  " * len(outer) + name, percent(region.critical_ns / profile.time_ns), f"{region.instructions:,}", busy


def _advice(profile: Profile) -> Iterator[RenderableType]:
    for item in profile.advice:
        outcome = item.outcome(profile.time_ns)
        places = list(dict.fromkeys(map(str, item.sites)))
        more = f" and {len(places) - _LINES_SHOWN} more" if len(places) > _LINES_SHOWN else ""
        yield Text.assemble(_plain(f"{item.finding}; {item.change} "), (outcome, "bold green"), ".")
        if places:
            yield Padding(_plain(f"at {', '.join(places[:_LINES_SHOWN])}{more}", "dim"), (0, 0, 0, 2), expand=False)


def render(profile: Profile, *, advice: bool = True) -> RenderableType:
    """The whole report. `advice=False` avoids the compiles that advice needs."""
    cores = f", {profile.lnc} cores" if profile.lnc > 1 else ""
    cores += f", rank 0 of {profile.ranks}" if profile.ranks > 1 else ""
    parts: list[RenderableType] = [
        _plain(f"{profile.name} on {profile.device.name}{cores}", "bold"),
        _table(("", ""), _summary(profile, advice)),
        "",
        _table(("engine", "busy", "", "count", "idle, by what it waits for"), _engines(profile), right=(1, 3)),
    ]
    if lines := list(_lines(profile)):
        parts += ["", _table(("share", "critical path", "spent on", "source"), lines, right=(0,))]
    if profile.regions:
        parts += ["", _table(("region", "critical", "count", "busy"), _regions(profile), right=(1, 2))]
    if advice and profile.advice:
        parts += ["", Text("advice", "bold"), *_advice(profile)]
    if advice and profile.tried:
        attempts = ((each.change, each.outcome(profile.time_ns)) for each in profile.tried)
        parts += ["", _table(("tried without gain, or with little", ""), attempts)]
    if profile.notice:
        parts += ["", _plain(f"note: {profile.notice}", "yellow")]
    return Group(*parts)
