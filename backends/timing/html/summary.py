"""The page's sidebar: the figures of the terminal report, with links into the source."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator, Sequence

from nki_compiler.backends.timing.critical import BOUNDS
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
from nki_compiler.backends.timing.html.locations import Locations
from nki_compiler.backends.timing.html.markup import Markup, joined, tag
from nki_compiler.backends.timing.html.roofline import roofline_chart
from nki_compiler.backends.timing.html.tiles import MemoryTiles, TileGroup
from nki_compiler.backends.timing.results import Profile

_LINES_SHOWN = 8
_TILES_SHOWN = 3
_TILES_LISTED = 100
"""The most groups of tiles that are listed for a memory, those behind "more" included."""


def _section(title: str, parts: Iterable[str], caption: str = "") -> Markup:
    """A titled section, or nothing if it has no content. The caption says what its figures mean."""
    if not (body := joined(*parts)):
        return body
    heading = joined(tag("h2", title), tag("p.caption", caption) if caption else "")
    return tag("section", heading, body, id=title.lower().replace(" ", "-"))


def _fill(share: float, colour: str) -> Markup:
    return tag("i", style=f"width:{share:.2%};background:var(--{colour})")


def _meter(label: str, share: float, colour: str, value: str, detail: str = "") -> Markup:
    bar = tag("span.bar", _fill(share, colour))
    return tag("div.meter", tag("span", label), bar, tag("b", value), tag("small", detail) if detail else "")


def _headline(profile: Profile) -> Markup:
    cores, clock = f"{profile.lnc} core{'s' * (profile.lnc > 1)}", profile.device.clock_ghz["tensor"]
    cores += f", rank 0 of {profile.ranks}" if profile.ranks > 1 else ""
    return tag(
        "header",
        tag("h1", profile.name),
        tag("p.muted", f"{profile.device.name}, {cores}, estimated by nkic"),
        tag("p.time", duration(profile.time_ns)),
        tag("p.range", "likely ", tag("b", duration_range(profile.range_ns)), " on a device"),
        tag("p.muted", f"{profile.cycles:,} cycles at {clock} GHz, {duration(profile.launch_ns)} launch"),
        tag("p.notice", profile.notice) if profile.notice else "",
    )


def _bounds(profile: Profile) -> Iterator[Markup]:
    parts = [(name, time / profile.time_ns, f"bound-{BOUNDS.index(name)}") for name, time in profile.bounds.items()]
    yield tag("div.bar.tall", *(_fill(share, colour) for _, share, colour in parts))
    yield tag("ul.legend", *(tag("li", _fill(1, c), f"{name} ", tag("b", f"{share:.0%}")) for name, share, c in parts))
    yield tag("p.muted", tag("b", "Spent on: "), shares(profile.causes, profile.time_ns, 4))
    yield tag("p.muted", tag("b", "What helps: "), profile.remedy)


def _advice(profile: Profile, locations: Locations) -> Iterator[Markup]:
    for item in profile.advice:
        lines = {str(site): site for site in item.sites}
        links = [tag("button.link", name, data_location=locations.number(site)) for name, site in lines.items()]
        more = f"and {len(links) - _LINES_SHOWN} more" if len(links) > _LINES_SHOWN else ""
        sentence = tag("p", f"{item.finding}; {item.change} ", tag("b", item.outcome(profile.time_ns)), ".")
        yield tag("div.advice", sentence, *links[:_LINES_SHOWN], more)


def _tried(profile: Profile) -> Iterator[Markup]:
    for attempt in profile.tried:
        yield tag("p.attempt", f"{attempt.change}: ", tag("b", attempt.outcome(profile.time_ns)))


def _roofline(profile: Profile) -> Iterator[Markup]:
    roof, time = profile.roofline, profile.time_ns
    yield roofline_chart(roof, time)
    traffic = f"to move {size(roof.hbm_bytes)} of traffic at full bandwidth"
    yield _meter("HBM", roof.memory_ns / time, "dma", duration(roof.memory_ns), traffic)
    if roof.flops:
        name, detail = UNIT_NAMES[roof.engine], f"to do {roof.flops:,} operations at full rate"
        yield _meter(name, roof.compute_ns / time, roof.engine, duration(roof.compute_ns), detail)
    yield _meter("Kernel", 1, "muted", duration(time), f"reaches {percent(roof.share)} of the roofline")


def _lines(profile: Profile, locations: Locations) -> Iterator[Markup]:
    for line in profile.lines[:_LINES_SHOWN]:
        if (share := line.time_ns / profile.time_ns) >= LEAST_SHARE:
            source = tag("code", linecache.getline(line.site.file, line.site.line).strip())
            where = tag("small", f"{line.what}, {place(line.site)}")
            yield tag("button.line", tag("b", f"{share:.0%}"), source, where, data_location=locations.number(line.site))


def _engines(profile: Profile) -> Iterator[Markup]:
    for use in profile.engines:
        if use.instructions:
            name = UNIT_NAMES[use.engine] + f" {use.core}" * (profile.lnc > 1)
            idle = shares(use.idle_ns, profile.time_ns)
            yield _meter(name, use.busy_share, use.engine, percent(use.busy_share), idle and f"idle: {idle}")


def _tile_group(memory: int, tiles: MemoryTiles, group: TileGroup) -> Markup:
    tensor = tiles.lifetimes[group.members[0]].tensor
    # A tile in a loop has many lifetimes, and two tiles at one address can be equal.
    sizes = {id(life.tensor): life.tensor.buffer.bytes for life in (tiles.lifetimes[n] for n in group.members)}
    each = f"{'up to ' * (len(set(sizes.values())) > 1)}{size(max(sizes.values()))}"
    count = f"{len(sizes):,} tiles of {each}, " if len(sizes) > 1 else ""
    figures = tag("small", f"{count}{size(group.bytes_at_peak) if group.bytes_at_peak else 'none'} at the peak")
    cells = tag("b", size(group.most_bytes)), tag("code", tensor.display_name), tag("small", place(tensor.site))
    return tag("button.line.tile", *cells, figures, data_memory=memory, data_tile=group.members[0])


def _memory(memories: Sequence[MemoryTiles]) -> Iterator[Markup]:
    for index, tiles in enumerate(memories):
        use, share = tiles.use, tiles.use.peak_bytes / tiles.use.capacity_bytes
        peak = tag("button.link", f"at {duration(use.peak_ns)}", data_memory=index)
        detail = joined(f"{size(use.peak_bytes)} of {size(use.capacity_bytes)}, ", peak)
        rows = [_tile_group(index, tiles, group) for group in tiles.groups[:_TILES_LISTED]]
        if (unlisted := len(tiles.groups) - _TILES_LISTED) > 0:
            rows.append(tag("small", f"and {unlisted:,} that are no larger"))
        more = tag("summary", f"{len(tiles.groups) - _TILES_SHOWN:,} more")
        rest = tag("details", more, *rows[_TILES_SHOWN:]) if rows[_TILES_SHOWN:] else ""
        meter = _meter(tiles.title, share, "accent", percent(share), detail)
        yield tag("div.memory", meter, *rows[:_TILES_SHOWN], rest)


def _regions(profile: Profile) -> Iterator[Markup]:
    for region in profile.regions:
        share = region.critical_ns / profile.time_ns
        yield tag("p.region", region.name.replace("|", " › "))
        yield _meter("critical path", share, "accent", percent(share), f"{region.instructions:,} instructions")


def summary(profile: Profile, memories: Sequence[MemoryTiles], locations: Locations) -> Markup:
    return joined(
        _headline(profile),
        _section(f"Bound by {profile.bound}", _bounds(profile), "Shares of the critical path."),
        _section("Advice", _advice(profile, locations), "Each change is timed alone, so the savings do not add up."),
        _section("Tried without gain", _tried(profile), "The time with each change that saves too little, or nothing."),
        _section("Roofline", _roofline(profile), "The least time for the HBM traffic alone, and the arithmetic alone."),
        _section(
            "Critical lines",
            _lines(profile, locations),
            "Shares of the critical path, for a line's own instructions and for each call of its function.",
        ),
        _section("Engines", _engines(profile), "Shares of the time: busy, and idle by what the engine waits for."),
        _section(
            "Peak memory",
            _memory(memories),
            "Live bytes of a partition. Tiles are grouped by line and name, and ranked by the most live at one time.",
        ),
        _section("Regions", _regions(profile)),
    )
