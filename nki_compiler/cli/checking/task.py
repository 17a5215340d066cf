"""One task of `nkic check`: a case, or a file run as a script, on each of its targets."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nki_compiler.api.program import Program
from nki_compiler.cli.faults import Fault, diagnostics_of, status_of
from nki_compiler.cli.loading.binding import find_kernels, kernels_in, missing, place_of
from nki_compiler.cli.loading.discovery import Discovery, discovering
from nki_compiler.cli.loading.failures import file_failure
from nki_compiler.cli.loading.loader import Stop
from nki_compiler.cli.loading.subjects import KernelSubject, Subject
from nki_compiler.cli.workers.tasks import Task
from nki_compiler.diagnostics import CompileError, DeviceError, Diagnostic, Site, collecting, diagnose
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.dialects.building import ops_of
from nki_compiler.dialects.nki import ReturnOp, cores_of
from nki_compiler.target.devices import device_named
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import definition_site, trace
from nki_compiler.tracer.arguments import name_of

Place = tuple[str, int]
"""A kernel's file and first line."""


@dataclass
class Verdict:
    """What came of one kernel with one set of arguments on one target."""

    file: str
    call: str
    target: str
    diagnostics: list[Diagnostic]
    time: str = ""
    """The estimate beside its budget, if the case has one."""


@dataclass
class Outcome:
    verdicts: list[Verdict] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """Those that belong to no verdict, such as a file's failure to load."""
    notes: list[str] = field(default_factory=list)
    defined: dict[Place, str] = field(default_factory=dict)
    """The names of the kernels that running the file showed it to have."""
    without_data: dict[Place, tuple[str, Site]] = field(default_factory=dict)
    """The kernels that it called on values from a missing framework."""
    covered: set[Place] = field(default_factory=set)

    @property
    def has_errors(self) -> bool:
        return any(status_of(each.diagnostics) for each in self.verdicts) or bool(status_of(self.diagnostics))


@dataclass(frozen=True)
class CheckTask(Task[Outcome]):
    def run(self) -> Outcome:
        with discovering(self.case) as discovery:
            checker = _Checker(discovery)
            outcome = checker.outcome
            try:
                checker.check_case()
            except (Fault, CompileError) as error:
                outcome.diagnostics += without_ignored(diagnostics_of(error))
            for name, kernel in kernels_in(discovery.names, self.case).items():
                if place_of(kernel)[0] == str(self.case.file):
                    outcome.defined.setdefault(place_of(kernel), name)
            for kernel in filter(discovery.is_wanted, discovery.without_data if self.case.uses_script else ()):
                outcome.without_data[place_of(kernel)] = (name_of(kernel.function), definition_site(kernel.function))
        outcome.covered |= discovery.inlined
        outcome.notes += discovery.notes
        return outcome

    def failed(self, diagnostics: list[Diagnostic]) -> Outcome:
        return Outcome(diagnostics=diagnostics)


class _Checker:
    def __init__(self, discovery: Discovery) -> None:
        self.discovery, self.outcome = discovery, Outcome()
        self.has_faked = False
        """Whether the script was handed zeros for a result, so that its later failure would say nothing."""

    def check_case(self) -> None:
        if self.discovery.case.uses_script:
            self._check_script()
            return
        for subject in self.discovery.subjects():
            self._check(subject)

    def _check(self, subject: Subject) -> tuple[Program, Verdict] | None:
        """Add a verdict for each target. Gives the first program that compiled."""
        first = None
        if isinstance(subject, KernelSubject):
            self.outcome.covered.add(place_of(subject.kernel))
        for target in subject.case.settings.targets or [None]:
            is_unknown = target is None and subject.case.is_ir  # an IR file names its own
            verdict = Verdict(subject.site.file, str(subject), "" if is_unknown else device_named(target).name, [])
            self.outcome.verdicts.append(verdict)
            try:
                program = subject.compile(target)
                verdict.target = program.target + f" lnc {program.lnc}" * (program.lnc > 1)
                verdict.diagnostics += without_ignored(program.diagnostics)
                if not program.is_trusted:  # it was read as trn IR, or changed after its semaphores were placed
                    from nki_compiler.passes.verify_trn import check_trn

                    verdict.diagnostics += check_trn(program.module)
                first = first or (program, verdict)
                if subject.case.max_time_us is not None:
                    self._hold_to_budget(subject, program, verdict, subject.case.max_time_us)
            except Exception as error:
                verdict.diagnostics += without_ignored(diagnostics_of(error))
        return first

    def _hold_to_budget(self, subject: Subject, program: Program, verdict: Verdict, budget: float) -> None:
        from nki_compiler.cli.running.data import profile_of

        spent = profile_of(program, subject.arguments(program), 0, self.outcome.notes.append).time_ns / 1e3
        verdict.time = f"{spent:,.2f} of {budget:,g} us"
        if spent > budget:
            message = f"`{program.name}` takes {spent:,.2f} us on {program.target}, and its budget is {budget:,g} us"
            notes = [f"that is {spent / budget - 1:.1%} over; the budget is set at {subject.case.site}"]
            verdict.diagnostics.append(diagnose("over-budget", subject.site, message, notes=notes))

    def _check_script(self) -> None:
        discovery, case = self.discovery, self.discovery.case
        error = discovery.run_script(self._launched)
        if error is not None:
            if not (self.has_faked or discovery.loader.stand_ins.were_called):
                self.outcome.diagnostics += file_failure(error, case.file)
                return
            discovery.note_stop(error)
        kernels, name = list(kernels_in(discovery.names, case).values()), case.kernel
        if name is not None:
            if self.outcome.verdicts or any(each.name == name for each in discovery.source.kernels()):
                kernels = list(filter(discovery.is_wanted, kernels))
            else:
                kernels = find_kernels(discovery.names, case)
                self.outcome.defined[place_of(kernels[0])] = name
        for kernel in kernels:
            if place_of(kernel) not in self.outcome.covered | discovery.inlined and not missing(kernel, ()):
                self._check(discovery.bound(kernel))

    def _launched(self, subject: KernelSubject) -> Any:
        """Check a call that the script makes, and give it a result to go on with."""
        try:
            if not self.discovery.is_wanted(subject.kernel):
                return self.discovery.simulate(subject)
            if compiled := self._check(subject):
                program, verdict = compiled
                try:
                    return self.discovery.simulate(subject, program)
                except Exception as error:
                    verdict.diagnostics += diagnostics_of(error)
        except (CompileError, DeviceError, Fault):
            self.outcome.notes.append(f"`{name_of(subject.kernel.function)}` fails too, but was not asked for")
        self.has_faked = True
        return _zeros_like_result(subject)


def _zeros_like_result(subject: KernelSubject) -> Any:
    """What a faulty kernel would return if it ran, so that the script may reach its other kernels."""
    settings, kernel = subject.case.settings, subject.kernel
    with collecting(), suppress(Exception):
        device, lnc = device_named(next(iter(settings.targets), None)), settings.lnc or kernel.lnc or 1
        given, limits = subject.given, Limits(**settings.limits)
        traced = trace(kernel.function, given.args, given.kwargs, device=device, lnc=lnc, limits=limits)
        last = list(ops_of(cores_of(traced.module)[0].block))[-1]
        if traced.failure is None and isinstance(last, ReturnOp):
            return traced.rebuild([np.zeros(each.shape, each.dtype.numpy) for each in last.form.accesses])
    raise Stop
