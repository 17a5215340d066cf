"""The driver of `-O2`: a greedy search that keeps each candidate change if the timing model says that it gains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing import Profile, profile
from nki_compiler.diagnostics import DeviceError, Diagnostic, Site
from nki_compiler.diagnostics.progress import advance
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.snapshot import Restorable, Snapshot
from nki_compiler.passes.optimize.patterns import Changes
from nki_compiler.passes.optimize.unroll_loops import DEFAULT_TRIPS, EXPECTED_TRIPS
from nki_compiler.pipeline.assumed_data import assume_data
from nki_compiler.pipeline.candidates import GROUPS, Candidate
from nki_compiler.pipeline.optimization_report import Change, OptimizationReport, Step
from nki_compiler.pipeline.stages import Pipeline
from nki_compiler.pipeline.trials import TrialCompiler, identity
from nki_compiler.target.limits import Limits

_TRIALS = 3
_LEAST_BUDGET = 3000
"""The budget, in ops compiled, is `_TRIALS` times the kernel's size, or this if it is more. It counts ops and not
seconds, so that the result is the same on every machine."""
_MAX_TRIALS = 8
"""The most trials of a small kernel. Each takes about half as long as a first compile, which also traces."""
_USUAL_MATCHES = 2
"""How many candidates of a group are expected to change a kernel, and so to need a trial."""
_LEAST_GAIN = 0.003
"""The share of the kernel's time that a change must save to be kept."""
_LEAST_STAKE, _LEAST_STAKE_TOGETHER = 0.02, 0.1
"""The share of the time that a candidate must be able to shorten to be tried: alone, and when the budget is short."""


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
    for number, group in enumerate(GROUPS):
        advance("optimizing", number, len(GROUPS))
        search.try_group(group, groups_left=len(GROUPS) - number - 1)
    search.use_rest_of_budget()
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
        self.rejected: list[tuple[Sequence[Candidate], int]] = []
        """The trials that did not gain, each with the number of steps that had been kept by then."""
        self.unchanged: ModuleOp | None = default.verified.restore()
        """A copy of the best variant, kept for as long as no candidate changes it."""
        self.size = _size(self.unchanged)
        self.budget = max(_TRIALS * self.size, _LEAST_BUDGET)
        self.trials_left, self.assumes_data = _MAX_TRIALS, False
        try:
            self.profile = profile(default.lowered, limits)
        except ValueError:  # The time depends on what the tensors hold, which is no part of a compile.
            self.assumes_data = True
            self.budget -= self.size
            if (timed := self._timed(default.verified.restore())) is None:
                raise _CannotTime from None
            self.profile = timed[0]

    def try_group(self, group: Sequence[Candidate], groups_left: int) -> None:
        """Try each candidate alone if that leaves a trial for each later group, and otherwise all together."""
        candidates = [candidate for candidate in group if not candidate.is_alternative]
        if min(self.trials_left, self.budget // self.size) < min(len(candidates), _USUAL_MATCHES) + groups_left:
            self._try(candidates, _LEAST_STAKE_TOGETHER)
            return
        for candidate in candidates:
            self._try([candidate], _LEAST_STAKE)

    def use_rest_of_budget(self) -> None:
        """Repeat the rejected trials, since a later change may have moved the bottleneck, and try the alternatives."""
        for candidates, steps in self.rejected.copy():
            if steps < len(self.steps):
                self._try(candidates, _LEAST_STAKE)
        for candidate in chain(*reversed(GROUPS)):
            if candidate.is_alternative:
                self._try([candidate], _LEAST_STAKE)

    def _try(self, candidates: Sequence[Candidate], least_stake: float) -> None:
        time_ns = self.profile.time_ns
        candidates = [each for each in candidates if each.stake_ns(self.profile) > least_stake * time_ns]
        if self.budget < self.size or not self.trials_left or not candidates:
            return
        module = self.unchanged = self.unchanged or self.best.verified.restore()
        changes = {candidate.code: found for candidate in candidates if (found := candidate.apply(module))}
        if not changes:
            return
        if not self.assumes_data:
            _drop_expected_trips(module)
        self.unchanged, size, verified = None, _size(module), Snapshot(module)
        self.budget, self.trials_left = self.budget - size, self.trials_left - 1
        if (timed := self._timed(module)) and timed[0].time_ns < (1 - _LEAST_GAIN) * time_ns:
            self.profile, self.best, self.size = timed[0], Variant(verified, module, timed[1]), size
            self.steps.append(Step(tuple(changes), time_ns - self.profile.time_ns, _by_line(changes.values())))
        elif timed:
            self.rejected.append((candidates, len(self.steps)))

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


def _drop_expected_trips(module: ModuleOp) -> None:
    for op in all_ops_of(module.body.block):
        op.attributes.pop(EXPECTED_TRIPS, None)


def _size(module: ModuleOp) -> int:
    return len(all_ops_of(module.body.block))


def _by_line(changes: Iterable[Changes]) -> tuple[Change, ...]:
    """The changes in the order of their lines. Those of one line are summed, whatever called it."""
    counts: Changes = Counter()
    for (site, description), count in chain.from_iterable(each.items() for each in changes):
        counts[Site(site.file, site.line), description] += count
    return tuple(sorted(Change(*key, count) for key, count in counts.items()))
