"""Advice that carries a number: apply one pass of `-O2` to the kernel, compile it again, and time the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from math import inf

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing import Advice, Profile
from nki_compiler.backends.timing.critical import totals
from nki_compiler.backends.timing.results import Attempt
from nki_compiler.diagnostics import DeviceError, Site
from nki_compiler.diagnostics.progress import advance
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes
from nki_compiler.pipeline.candidates import ADVISED, Candidate
from nki_compiler.pipeline.gc_pause import gc_paused
from nki_compiler.pipeline.trials import TrialCompiler

_WORTH_TRYING = 0.1
"""The share of the time after the launch that a candidate must be able to shorten."""
_WORTH_SAYING = 0.03
"""The share of the kernel's time that a change must save."""
_INSTRUCTIONS_COMPILED = 100_000
"""Over all trials. It leaves a large kernel with its most promising ones."""
_LEAST_COMPILES = 2
_USUAL_PROMISE = 0.25
_PROMISE = {"static-descriptors": 1, "load-once": 1, "unroll": 1, "hardware-descriptors": 0.5, "move-tensor_copy": 0.5}
"""The share of its stake that a candidate tends to save where it applies, which sets the order of the trials."""


def advise(
    profile: Profile, restore: Callable[[], ModuleOp], compiler: TrialCompiler, timed: Callable[[ModuleOp], Profile]
) -> list[Advice | Attempt]:
    """The best result of each kind of change, fastest first. Each change is timed alone.

    `restore` gives a fresh copy of the kernel's verified `nki` module, and `timed` profiles a lowered one.
    """
    least_stake = max(_WORTH_SAYING * profile.time_ns, _WORTH_TRYING * (profile.time_ns - profile.launch_ns))
    candidates = [each for each in ADVISED if each.stake_ns(profile) > least_stake and not compiler.breaks_allowed_rule]
    candidates.sort(
        key=lambda each: (each.is_alternative, -each.stake_ns(profile) * _PROMISE.get(each.code, _USUAL_PROMISE))
    )
    compiles_left = max(_LEAST_COMPILES, _INSTRUCTIONS_COMPILED // len(profile.executions())) if candidates else 0
    trials: list[tuple[float, Candidate, Changes]] = []
    kernel = None
    with gc_paused():
        for done, candidate in enumerate(candidates):
            if len(trials) == compiles_left:
                break
            advance("trying changes", done, len(candidates))
            kernel = kernel or AnalyzedModule(restore())
            if changes := candidate.apply(kernel):
                trials.append((_time_ns(kernel.module, compiler, timed), candidate, changes))
                kernel = None
    trials.sort(key=lambda trial: trial[0])
    enough_ns = (1 - _WORTH_SAYING) * profile.time_ns
    helpful = {candidate.remedy for time_ns, candidate, _ in trials if time_ns < enough_ns}
    best: dict[str, Advice | Attempt] = {}
    for time_ns, candidate, changes in trials:
        code, change = candidate.code, _describe(candidate, changes)
        if time_ns < enough_ns:
            finding, sites = _finding(profile, candidate, changes), _hottest_first(profile, changes)
            best.setdefault(code, Advice(code, finding, change, time_ns, sites))
        else:
            remedy = "" if candidate.remedy in helpful else candidate.remedy
            best.setdefault(code, Attempt(code, change.rstrip(","), time_ns if time_ns < inf else None, remedy))
    return list(best.values())


def _time_ns(module: ModuleOp, compiler: TrialCompiler, timed: Callable[[ModuleOp], Profile]) -> float:
    """The time of a changed kernel. It is infinite if the kernel gets a new diagnostic, such as a spill."""
    try:
        return inf if compiler.lower(module) is None else timed(module).time_ns
    except (DeviceError, ValueError):
        return inf


def _describe(candidate: Candidate, changes: Changes) -> str:
    count, noun = changes.total(), candidate.noun
    options = Counter(description.removeprefix("set ") for _, description in changes.elements())
    listed = [f"{option} on {times:,}" if len(options) > 1 else option for option, times in options.most_common()]
    these = f"these {count:,} {noun}s" if count > 1 else f"this {noun}"
    return candidate.change.format(these=these, options=" and ".join(listed))


def _finding(profile: Profile, candidate: Candidate, changes: Changes) -> str:
    """The part of the critical path that a change addresses: the largest of its causes on the lines that it changes."""
    sites = {site for site, _ in changes}
    at_stake = [each for each in profile.critical_path if each.op and each.bound in candidate.bounds]
    direct = [each for each in at_stake if each.bound in candidate.causes] or at_stake
    own = [each for each in direct if each.op and each.op.site in sites] or direct
    what = next(iter(totals((segment.what, segment.time_ns) for segment in own)))
    return f"{profile.causes[what] / profile.time_ns:.0%} of the time goes to {what}"


def _hottest_first(profile: Profile, changes: Changes) -> tuple[Site, ...]:
    times = totals((str(line.site), line.time_ns) for line in profile.lines)
    return tuple(sorted(dict.fromkeys(site for site, _ in changes), key=lambda site: -times.get(str(site), 0.0)))
