"""Checks one case, or the calls that one file makes, on each of its targets."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from nki_compiler.api.arrays import as_results
from nki_compiler.api.driver import untrusted_findings
from nki_compiler.cli.building.binding import find_kernels, kernel_id, kernels_in, missing_parameters
from nki_compiler.cli.building.discovery import Discovery
from nki_compiler.cli.building.units import CompilationUnit, KernelUnit
from nki_compiler.cli.checking.results import CallResult, CheckMode, CheckResult
from nki_compiler.cli.errors import CommandError, diagnostics_of
from nki_compiler.cli.loading.failures import file_failure
from nki_compiler.cli.loading.loader import FileSkipped, StopScript
from nki_compiler.cli.loading.output_limit import limiting_output
from nki_compiler.cli.output import pluralize
from nki_compiler.diagnostics import CompileError, DeviceError, collecting
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.diagnostics.text import short_path
from nki_compiler.dialects.building import ops_of
from nki_compiler.dialects.nki import ReturnOp, cores_of
from nki_compiler.pipeline import Goal
from nki_compiler.target.devices import device_named
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import definition_site, trace
from nki_compiler.tracer.arguments import bind, name_of

if TYPE_CHECKING:
    from nki_compiler.api.program import Program


class Checker:
    """Collects the result of the case of `discovery`."""

    def __init__(self, discovery: Discovery, mode: CheckMode) -> None:
        self.discovery, self.mode, self.result = discovery, mode, CheckResult()
        self.has_substituted_zeros = False
        """Whether the script got zeros in place of a result. If so, its later failure is not an error."""

    def check(self) -> CheckResult:
        discovery, case, result = self.discovery, self.discovery.case, self.result
        with limiting_output() as output:
            try:
                self._check_calls()
            except (CommandError, CompileError) as error:
                result.diagnostics += without_ignored(diagnostics_of(error))
        for name, kernel in kernels_in(discovery.names, case).items():
            if kernel_id(kernel)[0] == str(case.file):
                result.defined.setdefault(kernel_id(kernel), name)
        for kernel in filter(discovery.is_wanted, discovery.called_on_stubs if case.uses_script else ()):
            result.called_on_stubs[kernel_id(kernel)] = (name_of(kernel.function), definition_site(kernel.function))
        result.covered |= discovery.inlined
        result.notes += discovery.notes
        if output.hidden_lines:
            path, lines = short_path(case.file), pluralize(output.hidden_lines, "more line")
            result.notes.append(f"{path} printed {lines}; `nkic exec {path}` shows all of its output")
        return result

    def needs_schedule(self, unit: CompilationUnit, target: str | None) -> bool:
        """Whether to compile completely and call `examine`. In a check, that is only for a call that is timed."""
        return self.mode.measure or self.mode.by_line or unit.case.budget_us(device_named(target).name) is not None

    def examine(self, unit: CompilationUnit, program: Program, call_result: CallResult) -> None:
        """Do the work that follows a complete compile, and add its findings to `call_result`."""
        from nki_compiler.cli.checking.measuring import measure

        measure(unit, program, self.mode, call_result, self.result.notes.append)

    def _check_calls(self) -> None:
        if self.discovery.case.uses_tests:
            self._check_tests()
        elif self.discovery.case.uses_script:
            self._check_script()
        else:
            for unit in self.discovery.units():
                self._check(unit)

    def _check(self, unit: CompilationUnit, *, will_run: bool = False) -> tuple[Program, CallResult] | None:
        """Check the unit on each target. With `will_run`, returns the first program that compiled, with its result."""
        first = None
        if isinstance(unit, KernelUnit):
            self.result.covered.add(kernel_id(unit.kernel))
        for target in unit.case.settings.targets or [None]:
            is_unknown = target is None and unit.case.is_ir  # an IR file names its own target
            call_result = CallResult(unit.site, str(unit), "" if is_unknown else device_named(target).name)
            started = time.perf_counter()
            self.result.call_results.append(call_result)
            try:
                needs_schedule = self.needs_schedule(unit, target)
                if isinstance(unit, KernelUnit):
                    call_result.lnc = unit.lnc
                if isinstance(unit, KernelUnit) and not (needs_schedule or unit.passes or will_run):
                    call_result.diagnostics += without_ignored(unit.check(target))
                else:
                    program = unit.compile(target, Goal.COMPLETE if needs_schedule else Goal.PLAIN_RUN)
                    call_result.target, call_result.lnc = program.target, program.lnc
                    call_result.diagnostics += without_ignored(program.diagnostics) + untrusted_findings(program)
                    first = first or (program, call_result)
                    if self.needs_schedule(unit, program.target):
                        self.examine(unit, program, call_result)
            except Exception as error:
                call_result.diagnostics += without_ignored(diagnostics_of(error))
            call_result.seconds = time.perf_counter() - started
        return first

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
        from nki_compiler.api.simulation import simulate_call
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
            if compiled := self._check(unit, will_run=True):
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
        device, lnc = device_named(next(iter(settings.targets), None)), unit.lnc
        call, limits = bind(kernel.function, unit.given.args, unit.given.kwargs), Limits(**settings.limits)
        given = call.with_tensors([tensor.spec.narrowed() for tensor in call.tensors])
        traced = trace(
            kernel.function, given.args, given.kwargs, device=device, lnc=lnc, limits=limits, frontend=settings.frontend
        )
        last = list(ops_of(cores_of(traced.module)[0].block))[-1]
        if traced.failure is None and isinstance(last, ReturnOp):
            zeros = [np.zeros(each.shape, each.dtype.numpy) for each in last.form.accesses]
            dtypes = [each.dtype for each in last.form.accesses]
            return traced.rebuild(as_results(zeros, dtypes, [tensor.value for tensor in call.tensors]))
    raise StopScript
