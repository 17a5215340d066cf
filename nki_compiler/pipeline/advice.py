"""Advice that carries a number: make a change that the profile suggests, compile again, and time the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing import Advice, Profile
from nki_compiler.diagnostics import CompileError, DeviceError, collecting
from nki_compiler.passes.analysis.engines import ENGINE_NAMES
from nki_compiler.passes.verify.pipeline import VERIFY_PASSES
from nki_compiler.pipeline import what_if
from nki_compiler.target.devices import Ability

_WORTH_TRYING = 0.1
"""The share of the time after the launch that a cause must have."""
_WORTH_SAYING = 0.03
"""The share of the kernel's time that a change must save."""
_LINES_TRIED = 2


class _Trial(NamedTuple):
    """Of the trials with one code, only the best becomes advice."""

    code: str
    apply: Callable[[ModuleOp], list[Any]]
    finding: str
    """`{count}` stands for the number of changed instructions."""
    change: str


def _dma_trials(profile: Profile) -> Iterator[_Trial]:
    finding = "These {count:,} DMAs are bound by issue"
    change = "with static descriptors (dge_mode=nisa.dge_mode.none)"
    yield _Trial("static-descriptors", what_if.static_descriptors, finding, change)
    if Ability.HARDWARE_DGE in profile.device.abilities:
        change = "with dge_mode=nisa.dge_mode.hwdge, on nisa.engine.sync and nisa.engine.scalar in turn,"
        yield _Trial("hardware-descriptors", what_if.hardware_descriptors, finding, change)


def _engine_trials(source: str) -> Iterator[_Trial]:
    target = "scalar" if source == "vector" else "vector"
    finding = f"The {ENGINE_NAMES[source]} engine holds the kernel up"
    for kind in ("tensor_copy", "tensor_scalar"):
        for alternate, which in ((False, "these {count:,}"), (True, "every other one ({count:,}) of these")):
            move = partial(what_if.other_engine, kind=kind, source=source, target=target, alternate=alternate)
            yield _Trial(f"move-{kind}", move, finding, f"with engine=nisa.engine.{target} on {which} {kind} calls")


def _reload_trials(module: ModuleOp) -> Iterator[_Trial]:
    """All lines at once may not fit in SBUF, so those that reload most are tried alone too."""
    sites = Counter(op.site for op in what_if.repeated_loads(module))
    alone = [{site} for site, _ in sites.most_common(_LINES_TRIED) if len(sites) > 1]
    for chosen in (set(sites), *alone) if sites else ():
        finding = "These {count:,} DMAs load data that was loaded before"
        yield _Trial("load-once", partial(what_if.load_once, sites=chosen), finding, "with each tile kept in SBUF")


def _trials(profile: Profile, restore: Callable[[], ModuleOp]) -> Iterator[_Trial]:
    least = _WORTH_TRYING * (profile.time_ns - profile.launch_ns)
    if profile.bounds["DMA issue"] > least:
        yield from _dma_trials(profile)
    if profile.bounds["DMA issue"] + profile.bounds["bandwidth"] > least:
        yield from _reload_trials(restore())
    for engine in ("vector", "scalar", "gpsimd"):
        if profile.causes.get(f"{ENGINE_NAMES[engine]} engine", 0) > least:
            yield from _engine_trials(engine)
    if profile.causes.get("Tensor engine", 0) > least:
        finding = "These {count:,} float32 products run at a quarter of the Tensor engine's rate"
        change = "with nl.tfloat32 inputs, which keep 10 bits of mantissa,"
        yield _Trial("tfloat32", what_if.tfloat32_products, finding, change)
    if profile.causes.get("loop barriers", 0) > least:
        finding = "All engines drain and meet after each trip of a device loop"
        yield _Trial("unroll", what_if.unroll_loops, finding, "with up to 8 trips unrolled into one")


def _time_if_legal(module: ModuleOp, rebuild: Callable[[ModuleOp], Profile]) -> float | None:
    """None if the device would refuse the changed kernel, or if it no longer fits in SBUF."""
    try:
        with collecting() as found:
            for verifier in VERIFY_PASSES:
                verifier().apply(Context(), module)
            return None if any(diagnostic.severity == "error" for diagnostic in found) else rebuild(module).time_ns
    except (CompileError, DeviceError):
        return None


def advise(profile: Profile, restore: Callable[[], ModuleOp], rebuild: Callable[[ModuleOp], Profile]) -> list[Advice]:
    """What would make a kernel faster, best first. Each change is timed alone.

    `restore` gives a fresh copy of the kernel's verified `nki` module; `rebuild` lowers and times one.
    """
    best: dict[str, Advice] = {}
    for code, apply, finding, change in _trials(profile, restore):
        module = restore()
        changed = apply(module)
        time = _time_if_legal(module, rebuild) if changed else None
        if time is not None and time < (best[code].time_ns if code in best else (1 - _WORTH_SAYING) * profile.time_ns):
            sites, count = tuple(dict.fromkeys(op.site for op in changed)), len(changed)
            best[code] = Advice(code, finding.format(count=count), change.format(count=count), time, sites)
    return sorted(best.values(), key=lambda advice: advice.time_ns)
