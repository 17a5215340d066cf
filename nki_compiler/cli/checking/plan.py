"""The check plan, which makes sure that each kernel in the given paths is either checked or reported as unchecked."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.config import config_file_in
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.checking.results import CheckResult, KernelId
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.files import files_under, read_bytes, require_path, split_reference
from nki_compiler.cli.loading.import_graph import files_reaching, import_roots
from nki_compiler.cli.loading.sources import Definition, Source
from nki_compiler.diagnostics import UNKNOWN_SITE, Diagnostic, Site, diagnose
from nki_compiler.diagnostics.text import short_path

CaseRunner = Callable[[Sequence[Case]], list[CheckResult]]


@dataclass
class _File:
    """A Python file whose kernels must all be checked, or only the one that `kernel` names."""

    source: Source
    kernel: str | None
    is_named: bool
    """Whether the user named the file, as opposed to a folder that contains it."""
    results: list[CheckResult] = field(default_factory=list)
    """The results of the tasks that ran the file."""

    @cached_property
    def definitions(self) -> list[Definition]:
        """The kernels that show in the file's source."""
        return self.source.kernels()

    @property
    def has_errors(self) -> bool:
        return any(result.has_errors for result in self.results)

    @property
    def is_skipped(self) -> bool:
        return any(result.is_skipped for result in self.results)

    def kernels(self) -> dict[int, tuple[str, Site]]:
        """The name and site of each kernel to check, keyed by its first line."""
        found = {each.first_line: (each.name, each.site) for each in self.definitions}
        for result in self.results:
            for (file, line), name in result.defined.items():
                if line not in found or name == self.kernel:
                    found[line] = (name, Site(file, line))
        return {line: kernel for line, kernel in found.items() if self.kernel in (None, kernel[0])}


class CheckPlan:
    """Decides which cases and scripts to run, and collects their results.

    There are four rounds, and each covers only the kernels that are still unchecked. The first runs the cases that
    have arguments, the second runs the kernels' files as scripts, the third runs the files that import those, and the
    fourth runs the pytest tests that may reach them.
    """

    def __init__(self, selection: Selection, run: CaseRunner) -> None:
        self.selection, self._run = selection, run
        self.results: list[CheckResult] = []
        self._plan_result = CheckResult()
        self._cases: dict[str, Case] = {}
        """The cases of the first round, by their `repr`, so that none runs twice."""
        self._covered: set[KernelId] = set()
        """The kernels that were checked, with the real paths of their files."""
        self._test_folders: list[Path] = []
        """The folders that the user named and whose names say that they hold tests."""
        self._files: dict[tuple[Path, str | None], _File] = {}

    def check(self, references: Sequence[str]) -> list[CheckResult]:
        self._run_first_round(references)
        if self.selection.case_name is None:
            if not self.selection.args:
                self._run_scripts()
                self._run_tests()
            self._report_unchecked()
        help = "a kernel is a function under @nki.jit; name any other as FILE:FUNCTION"
        return self._finish(f"found no kernel to check in {', '.join(references)}", help)

    def test(self, references: Sequence[str]) -> list[CheckResult]:
        """Run only the cases that have arguments, and note the kernels that none of them reaches."""
        self._run_first_round(references)
        if self.selection.case_name is None:
            for file in self._files.values():
                if (names := [name for name, _ in self._unchecked(file)]) and not file.has_errors:
                    path = short_path(file.source.file)
                    self._plan_result.notes.append(f"not tested in {path}, for lack of a case: {', '.join(names)}")
        help = "add a [[case]] to nkic.toml, or give a file's arguments with -a"
        return self._finish(f"found no case to test in {', '.join(references)}", help)

    def _run_first_round(self, references: Sequence[str]) -> None:
        for reference in references:
            self._collect_errors(self._add_reference, reference)
        self._run_cases(list(self._cases.values()))

    def _finish(self, message: str, help: str) -> list[CheckResult]:
        """Return all the results. If there are none, report that with this message."""
        results = [*self.results, self._plan_result]
        if not any(each.call_results or each.diagnostics or each.is_skipped for each in results):
            if self.selection.case_name is not None:
                raise self.selection.unknown_case()
            self._plan_result.diagnostics.append(diagnose("unknown-kernel", UNKNOWN_SITE, message, help=help))
        return results

    def _collect_errors(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            step(*arguments)
        except CommandError as error:
            self._plan_result.diagnostics.append(error.diagnostic)

    def _add_reference(self, reference: str) -> None:
        path, kernel = split_reference(reference)
        require_path(path)
        if path.is_dir():
            if kernel is not None or self.selection.args:
                raise CommandError("bad-option", f"-a and :KERNEL need a file, and {short_path(path)} is a folder")
            self._add_folder(path)
        elif path.suffix.lower() == ".toml":
            self._add_config(path)
        else:
            self._add_file(path, kernel, is_named=True)

    def _add_cases(self, cases: Iterable[Case]) -> None:
        for case in cases:
            if self.selection.case_name in (None, case.name):
                self._cases.setdefault(repr(case), case)

    def _add_config(self, file: Path, below: Path | None = None) -> None:
        cases = [case.with_settings(self.selection.settings) for case in self.selection.config(file).cases]
        self._add_cases(case for case in cases if below is None or case.file.is_relative_to(below))

    def _add_folder(self, folder: Path) -> None:
        if folder.name in ("test", "tests"):
            self._test_folders.append(folder)
        for config in self.selection.configs_of(folder):
            if config.file is not None:
                self._add_config(config.file, None if config.file.parent == folder else folder)
        for path in files_under(folder):
            self._collect_errors(self._add_walked_file, path)

    def _add_walked_file(self, path: Path) -> None:
        if path.suffix not in (".py", ".toml") or not path.is_file():
            return
        above = self.selection.configs_of(path.parent.parent)
        if any(each.excludes(path) for each in above) or any(
            each.excludes(path) for each in self.selection.configs_of(path.parent)
        ):
            return
        if path.suffix == ".py":
            self._add_file(path, None, is_named=False)
        elif self.selection.config_file is None and path == config_file_in(path.parent):
            self._add_config(path)

    def _add_file(self, path: Path, kernel: str | None, *, is_named: bool) -> None:
        own = self.selection.unconfigured_case(path, kernel)
        if self.selection.args and self.selection.case_name is not None:
            self._add_cases([self.selection.single_case(str(own))])
        elif self.selection.args or not (own.fallbacks or own.uses_script):
            self._add_cases([own])
        else:
            self._add_cases(own.fallbacks)
        if own.is_ir or (kernel is not None and own.args is not None):
            return
        try:
            source = Source.read(path)
        except CommandError:
            if is_named or re.search(rb"\bnki\b", read_bytes(path).replace(b"\0", b"")):
                raise
            return
        file = self._files.setdefault((path, kernel), _File(source, kernel, is_named))
        file.is_named |= is_named

    def _run_cases(self, cases: Sequence[Case]) -> None:
        by_path: defaultdict[Path, list[_File]] = defaultdict(list)
        for file in self._files.values():
            by_path[file.source.file].append(file)
        for case, result in zip(cases, self._run(cases)):
            self.results.append(result)
            self._covered.update((os.path.realpath(name), line) for name, line in result.covered)
            for file in by_path[case.file]:
                if None in (file.kernel, case.kernel) or file.kernel == case.kernel:
                    file.results.append(result)

    def _run_scripts(self) -> None:
        def needs_script(file: _File) -> bool:
            if not file.results:
                return file.is_named or file.source.imports_nki
            return bool(self._unchecked(file)) and not any(each.diagnostics for each in file.results)

        def run(files: Iterable[_File]) -> None:
            scripts = [file for file in files if not _is_only_for_pytest(file.source)]
            self._run_cases([self.selection.unconfigured_case(file.source.file, file.kernel) for file in scripts])

        run(filter(needs_script, self._files.values()))
        with_unchecked = [file.source for file in self._files.values() if self._unchecked(file)]
        run(
            file
            for file in self._files.values()
            if not file.results and any(map(file.source.may_import, with_unchecked))
        )

    def _run_tests(self) -> None:
        files = self._files.values()
        unchecked = [file.source for file in files if self._unchecked(file) and not file.is_skipped]
        reaching = files_reaching(unchecked, [file.source for file in files])

        def is_needed(file: _File) -> bool:
            path = file.source.file
            is_asked_for = file.is_named or any(map(path.is_relative_to, self._test_folders))
            was_run = any(each.call_results for each in file.results) or file.has_errors or file.is_skipped
            return (path in reaching and not file.has_errors) or (is_asked_for and not was_run)

        tests = [file for file in files if file.source.has_tests and is_needed(file)]
        if tests and not find_spec("pytest"):
            self._plan_result.notes.append("pytest is not installed, so the calls that tests make were not checked")
            return
        cases = []
        for file in tests:
            case = self.selection.unconfigured_case(file.source.file, file.kernel)
            python_path = (*case.settings.python_path, *import_roots(file.source, unchecked))
            cases.append(replace(case, uses_tests=True, settings=replace(case.settings, python_path=python_path)))
        self._run_cases(cases)

    def _unchecked(self, file: _File) -> list[tuple[str, Site]]:
        if not (kernels := file.kernels()):
            return []
        path = os.path.realpath(file.source.file)
        return [kernel for line, kernel in kernels.items() if (path, line) not in self._covered]

    def _report_unchecked(self) -> None:
        for file in self._files.values():
            path, unchecked = short_path(file.source.file), self._unchecked(file)
            if unchecked and (file.has_errors or file.is_skipped):  # that may be why they were not called
                names = ", ".join(name for name, _ in unchecked)
                state = "was skipped" if file.is_skipped else "has errors"
                self._plan_result.notes.append(f"not checked in {path}, which {state}: {names}")
                continue
            why = "it does not take the arguments given" if self.selection.args else "no case or call gives its shapes"
            required = {each.site: each.required for each in file.definitions}
            self._plan_result.diagnostics += [
                _not_checked(name, site, why, required.get(site)) for name, site in unchecked
            ]
            is_empty = not file.kernels() and not any(
                each.call_results or each.called_on_stubs for each in file.results
            )
            if file.is_named and is_empty and not any(each.diagnostics for each in file.results):
                self._plan_result.notes.append(f"{path} has no kernel and calls none")
        named = {(each.file, each.line) for each in self._plan_result.diagnostics}
        for result in self.results:
            for place, (name, site) in result.called_on_stubs.items():
                if (site.file, site.line) not in named and not any(place in each.covered for each in self.results):
                    self._plan_result.diagnostics.append(
                        _not_checked(name, site, "its arguments come from a missing framework")
                    )


def _is_only_for_pytest(source: Source) -> bool:
    """Whether a file is better run by pytest, with its conftest.py and its settings, than as a script."""
    return source.has_tests and not source.has_main_block and find_spec("pytest") is not None


def _not_checked(name: str, site: Site, why: str, parameters: Sequence[str] | None = None) -> Diagnostic:
    flags = "".join(f" -a {each}=SPEC" for each in (["NAME"] if parameters is None else parameters))
    command = f"nkic check {short_path(site.file)}:{name}{flags}"
    help = f"run `{command}`, add a [[case]] to nkic.toml, or call it in a script or a test"
    return diagnose("unchecked-kernel", site, f"`{name}` was not checked: {why}", help=help)
