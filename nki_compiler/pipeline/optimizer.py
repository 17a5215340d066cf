"""The driver of `-O2`: a greedy search that keeps each candidate change if the timing model says that it gains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing import Profile, profile
from nki_compiler.diagnostics import DeviceError, Diagnostic, Site
from nki_compiler.diagnostics.progress import advance
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.snapshot import Restorable, Snapshot
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes
from nki_compiler.passes.optimize.unroll_loops import DEFAULT_TRIPS, EXPECTED_TRIPS
from nki_compiler.pipeline.assumed_data import assume_data
from nki_compiler.pipeline.candidates import (
    CANDIDATES,
    DESCRIPTORS,
    GROUPS,
    SIMPLIFICATIONS,
    TRADE_OFFS,
    UNROLLING,
    UNROLLING_BY_TWO,
    Candidate,
)
from nki_compiler.pipeline.optimization_report import Change, OptimizationReport, Step
from nki_compiler.pipeline.stages import Pipeline
from nki_compiler.pipeline.trials import TrialCompiler, identity
from nki_compiler.target.limits import Limits

_TRIALS = 4.5
"""The budget, as a multiple of the cost of one trial of the unchanged kernel, which is about 0.7 default compiles.

A trial costs the number of ops that it lowers, plus those that its passes insert or erase, plus `_TRIAL_OVERHEAD`.
Counting ops and not seconds gives the same result on every machine.
"""
_TRIAL_OVERHEAD = 50
_LARGE_IDLE_SHARE = 0.25
"""Unrolling overlaps trips, so it can gain much only if even the busiest engine is idle for this share of the time."""
_LEAST_BUDGET_AFTER_UNROLLING = 4000
"""Unrolling multiplies the size of a small kernel, so without this no trial would be left after an early one."""
_LEAST_GAIN = 0.003
"""The share of the kernel's time that a change must save to be kept."""
_LEAST_STAKE = 0.05
"""The share of the kernel's time that a candidate must be able to shorten to be tried."""


class Variant(NamedTuple):
    """A version of a kernel, before and after lowering."""

    verified: Restorable
    lowered: ModuleOp
    diagnostics: list[Diagnostic]
    """Those of its lowering, such as a spill."""


def optimize(default: Variant, pipeline: Pipeline) -> tuple[Variant, OptimizationReport]:
    """The fastest variant that the search finds of the kernel that `pipeline` has just compiled to `default`."""
    compiler = TrialCompiler(pipeline, pipeline.found)
    if compiler.breaks_allowed_rule:
        return default, OptimizationReport(note="the kernel breaks a rule that is allowed")
    try:
        search = _Search(default, compiler, pipeline.limits)
    except (_CannotTime, DeviceError):
        return default, OptimizationReport(note="the kernel cannot be timed; `nkic profile` says why")
    before_ns = search.profile.time_ns
    search.run()
    best = search.result() if search.steps else None
    note = f"the times are for {DEFAULT_TRIPS} trips of each loop with run-time bounds" if search.assumes_data else None
    if best is None:
        return default, OptimizationReport(before_ns, note=note)
    still_given = set(map(identity, best.diagnostics))
    remaining = [each for each in default.diagnostics if identity(each) in still_given]
    return best._replace(diagnostics=remaining), OptimizationReport(before_ns, tuple(search.steps), note)


class _CannotTime(Exception):
    """The kernel cannot be timed even with assumed data."""


class _Search:
    """The best variant so far with its profile, and the budget that is left for trials."""

    def __init__(self, default: Variant, compiler: TrialCompiler, limits: Limits) -> None:
        self.best, self.compiler, self.limits = default, compiler, limits
        self.steps: list[Step] = []
        self.retries: list[tuple[Candidate, int]] = []
        """The candidates of rejected trials, each with the number of kept steps that makes it worth another."""
        self.unchanged: AnalyzedModule | None = AnalyzedModule(default.verified.restore())
        """A copy of the best variant, kept for as long as no candidate changes it."""
        self.ops = all_ops_of(self.unchanged.module.body.block)
        """The ops of that copy, as it was made."""
        self.trial_cost = len(self.ops) + _TRIAL_OVERHEAD
        self.budget, self.spent = _TRIALS * self.trial_cost, 0
        self.assumes_data = False
        try:
            self.profile = profile(default.lowered, limits)
        except ValueError:  # The time depends on what the tensors hold, which is no part of a compile.
            self.assumes_data = True
            self.spent += self.trial_cost
            if (timed := self._timed(default.verified.restore())) is None:
                raise _CannotTime from None
            self.profile = timed[0]

    def run(self) -> None:
        """Try each group, then each rejected candidate alone if that may now gain, and then the alternatives."""
        for number, group in enumerate(self._groups()):
            advance("optimizing", number, len(GROUPS))
            self._try([candidate for candidate in group if not candidate.is_alternative])
        self.budget -= self.trial_cost / 2  # What follows seldom gains, so it does not get the last of the budget.
        for candidate, least_steps in self.retries.copy():
            if len(self.steps) >= least_steps:
                self._try([candidate])
        for candidate in reversed(CANDIDATES):
            if candidate.is_alternative:
                self._try([candidate])

    def _groups(self) -> Iterator[Sequence[Candidate]]:
        """The groups in the order of their trials, which depends on the profile of the best variant so far."""
        if unrolls_early := _has_idle_loops(self.profile):
            spent = self.spent
            yield UNROLLING
            if self.spent > spent:
                self.budget = max(self.budget, _LEAST_BUDGET_AFTER_UNROLLING)
        yield from (SIMPLIFICATIONS, DESCRIPTORS)
        groups = list(TRADE_OFFS)
        while groups:
            groups.remove(group := max(groups, key=lambda each: each[0].stake_ns(self.profile)))
            yield group
        if not unrolls_early:
            yield UNROLLING if _has_idle_loops(self.profile) else UNROLLING_BY_TWO

    def _try(self, candidates: Sequence[Candidate]) -> None:
        """Apply some candidates to the best variant, and keep the result if it is faster."""
        time_ns = self.profile.time_ns
        candidates = [each for each in candidates if each.stake_ns(self.profile) > _LEAST_STAKE * time_ns]
        if self.spent + self.trial_cost > self.budget or not candidates:
            return
        if self.unchanged is None:
            self.unchanged = AnalyzedModule(self.best.verified.restore())
            self.ops = all_ops_of(self.unchanged.module.body.block)
        changes = {candidate: found for candidate in candidates if (found := candidate.apply(self.unchanged))}
        if not changes:
            return
        module, self.unchanged = self.unchanged.module, None
        if not self.assumes_data:
            _drop_expected_trips(module)
        ops, verified = all_ops_of(module.body.block), Snapshot(module)
        cost = max(self.trial_cost, len(ops) + _TRIAL_OVERHEAD)  # The ops that passes erase are mostly cheap to lower.
        self.spent += cost + len(set(map(id, ops)) ^ set(map(id, self.ops)))
        if (timed := self._timed(module)) and timed[0].time_ns < (1 - _LEAST_GAIN) * time_ns:
            self.profile, self.best, self.trial_cost = timed[0], Variant(verified, module, timed[1]), cost
            codes = tuple(candidate.code for candidate in changes)
            self.steps.append(Step(codes, time_ns - self.profile.time_ns, _by_line(changes.values())))
        elif timed or len(changes) > 1:  # Part of a group may gain alone, and any candidate after another step.
            self.retries += [(candidate, len(self.steps) + (len(changes) == 1)) for candidate in changes]

    def _timed(self, module: ModuleOp) -> tuple[Profile, list[Diagnostic]] | None:
        if self.assumes_data:
            assume_data(module)
        # Assumed trips may take a loop outside its tensors, so such a module is verified only at the end.
        diagnostics = self.compiler.lower(module, "resolved" if self.assumes_data else "verified")
        try:
            return None if diagnostics is None else (profile(module, self.limits), diagnostics)
        except (DeviceError, ValueError):
            return None

    def result(self) -> Variant | None:
        """The best variant, or None if it was timed on assumed data and turns out not to compile without."""
        if not self.assumes_data:
            return self.best
        module = self.best.verified.restore()
        _drop_expected_trips(module)
        verified, diagnostics = Snapshot(module), self.compiler.lower(module)
        return None if diagnostics is None else Variant(verified, module, diagnostics)


def _has_idle_loops(timed: Profile) -> bool:
    """Whether a kernel has device loops, and its busiest engine is idle for a large share of the time."""
    if "loop barriers" not in timed.causes:
        return False
    idle_ns = timed.time_ns - timed.launch_ns - max(use.busy_ns for use in timed.engines)
    return idle_ns > _LARGE_IDLE_SHARE * timed.time_ns


def _drop_expected_trips(module: ModuleOp) -> None:
    for op in all_ops_of(module.body.block):
        op.attributes.pop(EXPECTED_TRIPS, None)


def _by_line(changes: Iterable[Changes]) -> tuple[Change, ...]:
    """The changes in the order of their lines. Those of one line are summed, whatever called it."""
    counts: Changes = Counter()
    for (site, description), count in chain.from_iterable(each.items() for each in changes):
        counts[Site(site.file, site.line), description] += count
    return tuple(sorted(Change(*key, count) for key, count in counts.items()))
