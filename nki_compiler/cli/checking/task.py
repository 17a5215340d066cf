"""The task of `nkic check`. It checks one case, or the calls that one file makes, on each of its targets."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nki_compiler.api.arrays import as_results
from nki_compiler.api.driver import simulate_call
from nki_compiler.api.program import Program
from nki_compiler.cli.building.binding import find_kernels, kernel_id, kernels_in, missing_parameters
from nki_compiler.cli.building.discovery import Discovery, discovering
from nki_compiler.cli.building.units import CompilationUnit, KernelUnit
from nki_compiler.cli.errors import CommandError, diagnostics_of, exit_status
from nki_compiler.cli.loading.failures import file_failure
from nki_compiler.cli.loading.loader import FileSkipped, StopScript
from nki_compiler.cli.loading.output_limit import limiting_output
from nki_compiler.cli.output import pluralize
from nki_compiler.cli.workers.task import Task
from nki_compiler.diagnostics import CompileError, DeviceError, Diagnostic, Site, collecting, diagnose
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.diagnostics.text import short_path
from nki_compiler.dialects.building import ops_of
from nki_compiler.dialects.nki import ReturnOp, cores_of
from nki_compiler.target.devices import device_named
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import definition_site, trace
from nki_compiler.tracer.arguments import bind, name_of

KernelId = tuple[str, int]
"""Identifies a kernel across processes, by its file and its first line."""


@dataclass
class CallResult:
    """The result of checking one kernel with one set of arguments on one target."""

    file: str
    call: str
    target: str
    diagnostics: list[Diagnostic]
    time: str = ""
    """The estimated time and the time budget as text, if the case has a budget."""


@dataclass
class CheckResult:
    """The result of one task."""

    call_results: list[CallResult] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """The diagnostics that belong to no call, such as a file's failure to load."""
    notes: list[str] = field(default_factory=list)
    defined: dict[KernelId, str] = field(default_factory=dict)
    """The names of the kernels that the file defined when it ran."""
    called_on_stubs: dict[KernelId, tuple[str, Site]] = field(default_factory=dict)
    """The kernels that the file called with values from a stub module."""
    covered: set[KernelId] = field(default_factory=set)
    is_skipped: bool = False
    """Whether the file skipped itself, as with `pytest.importorskip`."""

    @property
    def has_errors(self) -> bool:
        return any(exit_status(each.diagnostics) for each in self.call_results) or bool(exit_status(self.diagnostics))


@dataclass(frozen=True)
class CheckTask(Task[CheckResult]):
    def run(self) -> CheckResult:
        with discovering(self.case) as discovery, limiting_output() as output:
            checker = _Checker(discovery)
            result = checker.result
            try:
                checker.check_case()
            except (CommandError, CompileError) as error:
                result.diagnostics += without_ignored(diagnostics_of(error))
            for name, kernel in kernels_in(discovery.names, self.case).items():
                if kernel_id(kernel)[0] == str(self.case.file):
                    result.defined.setdefault(kernel_id(kernel), name)
            for kernel in filter(discovery.is_wanted, discovery.called_on_stubs if self.case.uses_script else ()):
                result.called_on_stubs[kernel_id(kernel)] = (name_of(kernel.function), definition_site(kernel.function))
        result.covered |= discovery.inlined
        result.notes += discovery.notes
        if output.hidden_lines:
            path, lines = short_path(self.case.file), pluralize(output.hidden_lines, "more line")
            result.notes.append(f"{path} printed {lines}; `nkic exec {path}` shows all of its output")
        return result

    def failed(self, diagnostics: list[Diagnostic]) -> CheckResult:
        return CheckResult(diagnostics=diagnostics)


class _Checker:
    def __init__(self, discovery: Discovery) -> None:
        self.discovery, self.result = discovery, CheckResult()
        self.has_substituted_zeros = False
        """Whether the script got zeros in place of a result. If so, its later failure is not an error."""

    def check_case(self) -> None:
        if self.discovery.case.uses_tests:
            self._check_tests()
        elif self.discovery.case.uses_script:
            self._check_script()
        else:
            for unit in self.discovery.units():
                self._check(unit)

    def _check(self, unit: CompilationUnit) -> tuple[Program, CallResult] | None:
        """Compile the unit for each target, and record the results. Returns the first program that compiled."""
        first = None
        if isinstance(unit, KernelUnit):
            self.result.covered.add(kernel_id(unit.kernel))
        for target in unit.case.settings.targets or [None]:
            is_unknown = target is None and unit.case.is_ir  # an IR file names its own target
            call_result = CallResult(unit.site.file, str(unit), "" if is_unknown else device_named(target).name, [])
            self.result.call_results.append(call_result)
            try:
                program = unit.compile(target)
                call_result.target = program.target + f" lnc {program.lnc}" * (program.lnc > 1)
                call_result.diagnostics += without_ignored(program.diagnostics)
                if not program.is_trusted:  # it was read as trn IR, or changed after its semaphores were placed
                    from nki_compiler.passes.verify_trn import check_trn

                    call_result.diagnostics += check_trn(program.module, program.allowed)
                first = first or (program, call_result)
                if (budget := unit.case.budget_us(program.target)) is not None:
                    self._check_time_budget(unit, program, call_result, budget)
            except Exception as error:
                call_result.diagnostics += without_ignored(diagnostics_of(error))
        return first

    def _check_time_budget(
        self, unit: CompilationUnit, program: Program, call_result: CallResult, budget: float
    ) -> None:
        from nki_compiler.cli.running.data import profile_of

        spent = profile_of(program, unit.arguments(program), 0, self.result.notes.append).time_ns / 1e3
        call_result.time = f"{spent:,.2f} of {budget:,g} us"
        if spent > budget:
            message = f"`{program.name}` takes {spent:,.2f} us on {program.target}, and its budget is {budget:,g} us"
            notes = [f"that is {spent / budget - 1:.1%} over; the budget is set at {unit.case.site}"]
            call_result.diagnostics.append(diagnose("over-budget", unit.site, message, notes=notes))

    def _check_script(self) -> None:
        discovery, case = self.discovery, self.discovery.case
        error = discovery.run_script(self._on_launch)
        if isinstance(error, FileSkipped):
            self._skip(str(error))
            return
        if error is not None:
            if not self._may_fail():
                self.result.diagnostics += file_failure(error, case.file)
                return
            discovery.note_stop(error)
        kernels, name = list(kernels_in(discovery.names, case).values()), case.kernel
        if name is not None:
            if self.result.call_results or any(each.name == name for each in discovery.source.kernels()):
                kernels = list(filter(discovery.is_wanted, kernels))
            else:
                kernels = find_kernels(discovery.names, case)
                self.result.defined[kernel_id(kernels[0])] = name
        for kernel in kernels:
            if kernel_id(kernel) not in self.result.covered | discovery.inlined and not missing_parameters(kernel, ()):
                self._check(discovery.bind_kernel(kernel))

    def _check_tests(self) -> None:
        """Check the calls that the file's tests make. A test that fails gets only a note."""
        from nki_compiler.cli.loading.pytest_runner import PytestRun

        discovery, tests, path = self.discovery, PytestRun(), short_path(self.discovery.case.file)

        def launch(unit: KernelUnit) -> Any:
            if tests.expects_error():
                return simulate_call(unit.kernel, unit.given.args, unit.given.kwargs)
            return self._on_launch(unit)

        with discovery.launching_with(launch):
            tests.run(discovery.case.file)
            while discovery.loader.stubs.add_missing_framework(tests.error):
                tests.run(discovery.case.file)
        outcomes = list(tests.outcomes.values())
        if (error := tests.error) is not None:
            if discovery.source.imports_nki and not self._may_fail():
                self.result.diagnostics += file_failure(error, discovery.case.file)
            else:
                discovery.note_stop(error)
        elif tests.skip_reason is not None and set(outcomes) <= {"skipped"}:
            self._skip(tests.skip_reason)
        elif failed := outcomes.count("failed"):
            text = f"{failed} of {pluralize(len(outcomes), 'test')} failed; `nkic exec -m pytest {path}` shows why"
            self.result.notes.append(text)

    def _may_fail(self) -> bool:
        """Whether the file got zeros or a stub in place of a real result, which may be why it failed."""
        return self.has_substituted_zeros or self.discovery.loader.stubs.were_called

    def _skip(self, reason: str) -> None:
        self.result.is_skipped = True
        self.result.notes.append(f"{short_path(self.discovery.case.file)} was skipped: {reason}")

    def _on_launch(self, unit: KernelUnit) -> Any:
        """Check a call that the script makes, and return a result so that the script can continue."""
        try:
            if not self.discovery.is_wanted(unit.kernel):
                return self.discovery.simulate(unit)
            if compiled := self._check(unit):
                program, call_result = compiled
                if program.ranks > 1:  # the script has the data of only one rank
                    self.result.notes.append(f"`{program.name}` needs {program.ranks} ranks, so its caller got zeros")
                else:
                    try:
                        return self.discovery.simulate(unit, program)
                    except Exception as error:
                        call_result.diagnostics += diagnostics_of(error)
        except (CompileError, DeviceError, CommandError):
            self.result.notes.append(f"`{name_of(unit.kernel.function)}` fails too, but was not asked for")
        self.has_substituted_zeros = True
        return _zeros_like_result(unit)


def _zeros_like_result(unit: KernelUnit) -> Any:
    """Zeros in the shape of a failed kernel's result, so that the script can go on to call its other kernels."""
    settings, kernel = unit.case.settings, unit.kernel
    with collecting(), suppress(Exception):
        device, lnc = device_named(next(iter(settings.targets), None)), settings.lnc or kernel.lnc or 1
        call, limits = bind(kernel.function, unit.given.args, unit.given.kwargs), Limits(**settings.limits)
        given = call.with_tensors([tensor.spec.narrowed() for tensor in call.tensors])
        traced = trace(kernel.function, given.args, given.kwargs, device=device, lnc=lnc, limits=limits)
        last = list(ops_of(cores_of(traced.module)[0].block))[-1]
        if traced.failure is None and isinstance(last, ReturnOp):
            zeros = [np.zeros(each.shape, each.dtype.numpy) for each in last.form.accesses]
            dtypes = [each.dtype for each in last.form.accesses]
            return traced.rebuild(as_results(zeros, dtypes, [tensor.value for tensor in call.tensors]))
    raise StopScript
