"""Formats times, sizes, shares and source locations for reports."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice, pairwise

from nki_compiler.diagnostics import Site
from nki_compiler.target.devices import ENGINE_NAMES

UNIT_NAMES = ENGINE_NAMES | {"collectives": "Collectives"}
"""The title of each row of a profile: the engines, the DMA engines together, and the queue of collectives."""
LEAST_SHARE = 0.005
"""The smallest share that is shown. A smaller one would round to 0%."""
_CALLS_SHOWN = 3


def duration(time_ns: float) -> str:
    """A time in the unit that suits it."""
    scale, unit = next(((s, u) for s, u in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")) if time_ns >= s), (1, "ns"))
    return f"{time_ns / scale:.4g} {unit}"


def duration_range(range_ns: tuple[float, float]) -> str:
    """A range of times, each rounded to three digits."""
    return " to ".join(duration(float(f"{time_ns:.3g}")) for time_ns in range_ns)


def size(count: float) -> str:
    """A byte count in the unit that suits it."""
    scale, unit = next(((s, u) for s, u in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1024, "KiB")) if count >= s), (1, "B"))
    return f"{count / scale:.4g} {unit}"


def percent(share: float) -> str:
    """A share as a percentage. A small share that is not zero is shown as "<1%"."""
    return "<1%" if 0 < share <= LEAST_SHARE else f"{share:.0%}"


def shares(times: Mapping[str, float], whole: float, most: int = 3) -> str:
    """The first few times, each as a share of the whole."""
    shown = ((name, time / whole) for name, time in islice(times.items(), most))
    return ", ".join(f"{name} {share:.0%}" for name, share in shown if share >= LEAST_SHARE)


def place(site: Site) -> str:
    """A source line, followed by the innermost calls that led to it."""
    calls = list(islice({(call.file, call.line): call for call in (site, *site.callers())}.values(), _CALLS_SHOWN))
    callers = (f"line {call.line}" if call.file == inner.file else str(call) for inner, call in pairwise(calls))
    return " from ".join((str(site), *callers))
