"""Advice that carries a number: make a change that the profile suggests, compile again, and time the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing import Advice, Profile
from nki_compiler.backends.timing.critical import totals
from nki_compiler.diagnostics import CompileError, DeviceError, Site, collecting
from nki_compiler.diagnostics.progress import advance
from nki_compiler.dialects import nki
from nki_compiler.passes.verify.pipeline import VERIFY_PASSES
from nki_compiler.pipeline import what_if
from nki_compiler.pipeline.gc_pause import gc_paused
from nki_compiler.target.devices import ENGINE_NAMES, Ability

_WORTH_TRYING = 0.1
"""The share of the time after the launch that a cause must have."""
_WORTH_SAYING = 0.03
"""The share of the kernel's time that a change must save."""
_LINES_TRIED = 2
_INSTRUCTIONS_COMPILED = 100_000
"""Over all trials. It leaves a large kernel with its most promising ones."""
_LEAST_COMPILES = 2


class _Trial(NamedTuple):
    """Of the trials with one code, only the best becomes advice."""

    code: str
    apply: Callable[[ModuleOp], list[Any]]
    finding: str
    change: str
    """`{these}` stands for the changed instructions."""
    stake_ns: float
    """The time on the critical path that it can hope to save."""
    noun: str = "DMA"


def _finding(profile: Profile, what: str, time_ns: float) -> str:
    return f"{time_ns / profile.time_ns:.0%} of the time goes to {what}"


def _critical_ns(profile: Profile, is_changed: Callable[[Any], bool]) -> float:
    return sum(segment.time_ns for segment in profile.critical_path if segment.op and is_changed(segment.op))


def _issue_trials(profile: Profile) -> Iterator[_Trial]:
    stake = profile.bounds["DMA issue"]
    finding = _finding(profile, "DMA issue", stake)
    change = "with static descriptors (dge_mode=nisa.dge_mode.none) for {these}"
    yield _Trial("static-descriptors", what_if.static_descriptors, finding, change, stake)
    if Ability.HARDWARE_DGE in profile.device.abilities:
        change = "with dge_mode=nisa.dge_mode.hwdge for {these}, on the Sync and Scalar engines in turn,"
        yield _Trial("hardware-descriptors", what_if.hardware_descriptors, finding, change, stake / 2)


def _engine_trials(profile: Profile, source: str, op_class: type[nki.Instruction], finding: str) -> Iterator[_Trial]:
    kind, target = op_class.kind(), "scalar" if source == "vector" else "vector"
    stake = _critical_ns(profile, lambda op: op_class.matches(op.form) and op.form.engine == source)
    for alternate, which in ((False, "{these}"), (True, "every other call of its kind, {these},")):
        move = partial(what_if.other_engine, op_class=op_class, source=source, target=target, alternate=alternate)
        change = f"with engine=nisa.engine.{target} for {which}"
        yield _Trial(f"move-{kind}", move, finding, change, stake / (1 + alternate), f"{kind} call")


def _reload_trials(profile: Profile, module: ModuleOp, finding: str) -> Iterator[_Trial]:
    """All lines at once may not fit in SBUF, so those that reload most are tried alone too."""
    sites = Counter(op.site for op in what_if.repeated_loads(module))
    alone = [{site} for site, _ in sites.most_common(_LINES_TRIED) if len(sites) > 1]
    moving = profile.bounds["DMA issue"] + profile.bounds["bandwidth"]
    for chosen in (set(sites), *alone) if sites else ():
        change = "with tiles kept in SBUF in place of {these}"
        stake = moving * sum(sites[site] for site in chosen) / sites.total()
        yield _Trial("load-once", partial(what_if.load_once, sites=chosen), finding, change, stake, "repeated load")


def _trials(profile: Profile, restore: Callable[[], ModuleOp]) -> Iterator[_Trial]:
    least = _WORTH_TRYING * (profile.time_ns - profile.launch_ns)
    found = {what: _finding(profile, what, time) for what, time in profile.causes.items() if time > least}
    if profile.bounds["DMA issue"] > least:
        yield from _issue_trials(profile)
    if (moving := profile.bounds["DMA issue"] + profile.bounds["bandwidth"]) > least:
        yield from _reload_trials(profile, restore(), _finding(profile, "DMA", moving))
    for engine, op_class in product(("vector", "scalar", "gpsimd"), (nki.TensorCopyOp, nki.TensorScalarOp)):
        if finding := found.get(f"{ENGINE_NAMES[engine]} work"):
            yield from _engine_trials(profile, engine, op_class, finding)
    if finding := found.get("loop barriers"):
        change = "with up to 8 trips of {these} unrolled into one"
        yield _Trial("unroll", what_if.unroll_loops, finding, change, profile.causes["loop barriers"], "loop")


def _hottest_first(profile: Profile, changed: list[Any]) -> tuple[Site, ...]:
    times = totals((str(line.site), line.time_ns) for line in profile.lines)
    return tuple(sorted(dict.fromkeys(op.site for op in changed), key=lambda site: -times.get(str(site), 0.0)))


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
    least_saving = _WORTH_SAYING * profile.time_ns
    trials = sorted((t for t in _trials(profile, restore) if t.stake_ns > least_saving), key=lambda t: -t.stake_ns)
    compiles_left = max(_LEAST_COMPILES, _INSTRUCTIONS_COMPILED // len(profile.executions())) if trials else 0
    for done, trial in enumerate(trials):
        if not compiles_left:
            break
        advance("trying changes", done, len(trials))
        with gc_paused():
            module = restore()
            changed = trial.apply(module)
            time = _time_if_legal(module, rebuild) if changed else None
        compiles_left -= bool(changed)
        to_beat = best[trial.code].time_ns if trial.code in best else profile.time_ns - least_saving
        if time is not None and time < to_beat:
            these = f"these {len(changed):,} {trial.noun}s" if len(changed) > 1 else f"this {trial.noun}"
            change = trial.change.format(these=these)
            best[trial.code] = Advice(trial.code, trial.finding, change, time, _hottest_first(profile, changed))
    return sorted(best.values(), key=lambda advice: advice.time_ns)
