"""The roofline chart: operations per second against operations per byte, on logarithmic axes."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, floor, log10

from nki_compiler.backends.timing.html.markup import Markup, tag
from nki_compiler.backends.timing.usage import Roofline
from nki_compiler.target.devices import ENGINE_NAMES

_WIDTH, _HEIGHT = 290, 176
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 280, 8, 144
_MAX_TICKS = 6
_GIGA = 1e9


def _si_format(value: float) -> str:
    units = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
    scale, prefix = next(((scale, prefix) for scale, prefix in units if value >= scale), (1, ""))
    return f"{value / scale:.3g}{prefix}"


class _Scale:
    """A logarithmic axis that spans whole decades and leaves a margin around the given values."""

    def __init__(self, values: tuple[float, ...], start: int, end: int) -> None:
        self.low, self.high = floor(log10(min(values)) - 0.5), ceil(log10(max(values)) + 0.3)
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * (log10(value) - self.low) / (self.high - self.low), 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        for power in range(self.low, self.high + 1, ceil((self.high - self.low) / _MAX_TICKS)):
            yield self(10.0**power), _si_format(10.0**power)


def roofline_chart(roof: Roofline, time_ns: float) -> Markup:
    """The chart as SVG. It is empty for a kernel without arithmetic or without HBM traffic."""
    if not (roof.flops and roof.hbm_bytes and roof.compute_ns):
        return Markup()
    peak, bandwidth, reached = roof.peak_gflops * _GIGA, roof.peak_gbps * _GIGA, roof.flops / time_ns * _GIGA
    ridge, intensity = peak / bandwidth, roof.flops / roof.hbm_bytes
    x, y = _Scale((ridge, intensity), _LEFT, _RIGHT), _Scale((peak, reached), _BOTTOM, _TOP)
    foot = max(10.0**x.low, 10.0**y.low / bandwidth)
    outline = f"M{x(foot)},{y(foot * bandwidth)} L{x(ridge)},{y(peak)} H{_RIGHT}"
    above = y(min(peak, intensity * bandwidth))

    parts = [tag("path.under", d=f"{outline} V{_BOTTOM} H{x(foot)} Z")]
    for at, label in x.ticks():
        parts += tag("path.grid", d=f"M{at},{_TOP} V{_BOTTOM}"), tag("text.middle", label, x=at, y=_BOTTOM + 13)
    for at, label in y.ticks():
        parts += tag("path.grid", d=f"M{_LEFT},{at} H{_RIGHT}"), tag("text.end", label, x=_LEFT - 4, y=at + 3)
    side, shift = ("end", -8) if x(intensity) > (_LEFT + _RIGHT) / 2 else ("start", 8)
    parts += (
        tag("path.roof", d=outline),
        tag("text.end", f"{ENGINE_NAMES[roof.engine]} peak {_si_format(peak)}", x=_RIGHT - 3, y=y(peak) - 4),
        tag("path.gap", d=f"M{x(intensity)},{above} V{y(reached)}"),
        tag("circle", cx=x(intensity), cy=y(reached), r=4),
        tag(f"text.point.{side}", _si_format(reached), x=x(intensity) + shift, y=y(reached) + 12),
        tag("text.middle", "operations a second, by operations a byte of HBM", x=_WIDTH / 2, y=_HEIGHT - 3),
    )
    about = f"{_si_format(reached)} operations a second at {intensity:.3g} a byte: {roof.share:.0%} of the roofline"
    return tag("svg", tag("title", about), *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img")
