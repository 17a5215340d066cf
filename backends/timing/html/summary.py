"""The page's sidebar: the figures of the terminal report, with links into the source."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator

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
from nki_compiler.backends.timing.results import Profile

_LINES_SHOWN = 8


def _section(title: str, parts: Iterable[str]) -> Markup:
    """A titled section, or nothing if it has no content."""
    body = joined(*parts)
    return tag("section", tag("h2", title), body, id=title.lower().replace(" ", "-")) if body else body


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
        tag("p.muted", f"likely {duration_range(profile.range_ns)} on a device"),
        tag("p.muted", f"{profile.cycles:,} cycles at {clock} GHz, {duration(profile.launch_ns)} launch"),
        tag("p.notice", profile.notice) if profile.notice else "",
    )


def _bounds(profile: Profile) -> Iterator[Markup]:
    parts = [(name, time / profile.time_ns, f"bound-{BOUNDS.index(name)}") for name, time in profile.bounds.items()]
    yield tag("div.bar.tall", *(_fill(share, colour) for _, share, colour in parts))
    yield tag("ul.legend", *(tag("li", _fill(1, c), f"{name} ", tag("b", f"{share:.0%}")) for name, share, c in parts))
    yield tag("p.muted", shares(profile.causes, profile.time_ns, 4))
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
        yield tag("p.muted", f"{attempt.change}: {attempt.outcome(profile.time_ns)}")


def _roofline(profile: Profile) -> Iterator[Markup]:
    roof, time = profile.roofline, profile.time_ns
    yield roofline_chart(roof, time)
    yield _meter("HBM", roof.memory_ns / time, "dma", duration(roof.memory_ns), f"{size(roof.hbm_bytes)} at its peak")
    if roof.flops:
        name, detail = UNIT_NAMES[roof.engine], f"{roof.flops:,} operations at its peak"
        yield _meter(name, roof.compute_ns / time, roof.engine, duration(roof.compute_ns), detail)
    yield _meter("Kernel", 1, "muted", duration(time), f"{percent(roof.share)} of the roofline")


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


def _memory(profile: Profile) -> Iterator[Markup]:
    for use in profile.memory:
        name, share = use.memory.upper() + f" {use.core}" * (profile.lnc > 1), use.peak_bytes / use.capacity_bytes
        detail = f"{size(use.peak_bytes)} of {size(use.capacity_bytes)} a partition"
        yield _meter(name, share, "accent", percent(share), detail)


def _regions(profile: Profile) -> Iterator[Markup]:
    for region in profile.regions:
        share = region.critical_ns / profile.time_ns
        yield tag("p.region", region.name.replace("|", " › "))
        yield _meter("critical", share, "accent", percent(share), f"{region.instructions:,} instructions")


def summary(profile: Profile, locations: Locations) -> Markup:
    return joined(
        _headline(profile),
        _section(f"Bound by {profile.bound}", _bounds(profile)),
        _section("Advice", _advice(profile, locations)),
        _section("Tried without gain", _tried(profile)),
        _section("Roofline", _roofline(profile)),
        _section("Critical lines", _lines(profile, locations)),
        _section("Engines", _engines(profile)),
        _section("Peak memory", _memory(profile)),
        _section("Regions", _regions(profile)),
    )
