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
from nki_compiler.diagnostics.progress import advance
from nki_compiler.passes.verify.pipeline import VERIFY_PASSES
from nki_compiler.pipeline import what_if
from nki_compiler.target.devices import ENGINE_NAMES, Ability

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
    change: str
    """`{these}` stands for the changed instructions."""
    noun: str = "DMA"


def _finding(profile: Profile, what: str, time_ns: float) -> str:
    return f"{time_ns / profile.time_ns:.0%} of the time goes to {what}"


def _issue_trials(profile: Profile) -> Iterator[_Trial]:
    finding = _finding(profile, "DMA issue", profile.bounds["DMA issue"])
    change = "with static descriptors (dge_mode=nisa.dge_mode.none) for {these}"
    yield _Trial("static-descriptors", what_if.static_descriptors, finding, change)
    if Ability.HARDWARE_DGE in profile.device.abilities:
        change = "with dge_mode=nisa.dge_mode.hwdge for {these}, on the Sync and Scalar engines in turn,"
        yield _Trial("hardware-descriptors", what_if.hardware_descriptors, finding, change)


def _engine_trials(source: str, finding: str) -> Iterator[_Trial]:
    target = "scalar" if source == "vector" else "vector"
    for kind in ("tensor_copy", "tensor_scalar"):
        for alternate, which in ((False, "{these}"), (True, "every other call of its kind, {these},")):
            move = partial(what_if.other_engine, kind=kind, source=source, target=target, alternate=alternate)
            yield _Trial(f"move-{kind}", move, finding, f"with engine=nisa.engine.{target} for {which}", f"{kind} call")


def _reload_trials(module: ModuleOp, finding: str) -> Iterator[_Trial]:
    """All lines at once may not fit in SBUF, so those that reload most are tried alone too."""
    sites = Counter(op.site for op in what_if.repeated_loads(module))
    alone = [{site} for site, _ in sites.most_common(_LINES_TRIED) if len(sites) > 1]
    for chosen in (set(sites), *alone) if sites else ():
        change = "with tiles kept in SBUF in place of {these}"
        yield _Trial("load-once", partial(what_if.load_once, sites=chosen), finding, change, "repeated load")


def _trials(profile: Profile, restore: Callable[[], ModuleOp]) -> Iterator[_Trial]:
    least = _WORTH_TRYING * (profile.time_ns - profile.launch_ns)
    found = {what: _finding(profile, what, time) for what, time in profile.causes.items() if time > least}
    if profile.bounds["DMA issue"] > least:
        yield from _issue_trials(profile)
    if (moving := profile.bounds["DMA issue"] + profile.bounds["bandwidth"]) > least:
        yield from _reload_trials(restore(), _finding(profile, "DMA", moving))
    for engine in ("vector", "scalar", "gpsimd"):
        if finding := found.get(f"{ENGINE_NAMES[engine]} work"):
            yield from _engine_trials(engine, finding)
    if finding := found.get("Tensor work"):
        change = "with nl.tfloat32 inputs, which keep 10 bits of mantissa, for {these}"
        yield _Trial("tfloat32", what_if.tfloat32_products, finding, change, "float32 product")
    if finding := found.get("loop barriers"):
        yield _Trial("unroll", what_if.unroll_loops, finding, "with up to 8 trips of {these} unrolled into one", "loop")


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
    trials = list(_trials(profile, restore))
    for done, (code, apply, finding, change, noun) in enumerate(trials):
        advance("trying changes", done, len(trials))
        module = restore()
        changed = apply(module)
        time = _time_if_legal(module, rebuild) if changed else None
        if time is not None and time < (best[code].time_ns if code in best else (1 - _WORTH_SAYING) * profile.time_ns):
            these = f"these {len(changed):,} {noun}s" if len(changed) > 1 else f"this {noun}"
            sites = tuple(dict.fromkeys(op.site for op in changed))
            best[code] = Advice(code, finding, change.format(these=these), time, sites)
    return sorted(best.values(), key=lambda advice: advice.time_ns)
