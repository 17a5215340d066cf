"""Runs a file's pytest tests in this process, for the kernel calls that they make. It needs pytest."""

from __future__ import annotations

import ast
import linecache
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

import pytest

from nki_compiler.cli.loading.failures import is_installed
from nki_compiler.cli.loading.gradient_checks import short_gradient_checks

_OPTIONS = ("-q", "--no-header", "--tb=no", "--capture=sys", "-p", "no:cacheprovider", "-p", "no:unraisableexception")
"""The `unraisableexception` plugin would end each run with full garbage collections, which are slow with torch."""
_OVERRIDES = {"numprocesses": 0, "dist": "no", "maxfail": 0, "xmlpath": None, "no_cov": True, "usepdb": False}
"""Settings that replace the project's own: the tests must all run, in this process, and write no reports."""
_RAISES = ("raises", "assertRaises", "assertRaisesRegex", "assert_raises")


class PytestRun:
    """A pytest plugin that records the outcome of one file's tests."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}
        """The outcome of each test, by its id: "passed", "failed" or "skipped"."""
        self.skip_reason: str | None = None
        """Why the file, or its first skipped test, was skipped."""
        self.error: BaseException | None = None
        """The exception that stopped pytest from collecting the file."""
        self._is_xfail = False

    def run(self, file: Path) -> None:
        """Run the tests. pytest's own output is dropped."""
        self.error = None
        sys.path.insert(1, str(Path.cwd()))  # as `python -m pytest` does
        with redirect_stdout(StringIO()), redirect_stderr(errors := StringIO()), short_gradient_checks():
            status = pytest.main([*_OPTIONS, str(file)], plugins=[self])
        if self.error is None and status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
            self.error = RuntimeError(f"pytest could not start: {errors.getvalue()}")

    def expects_error(self) -> bool:
        """Whether the running test is marked xfail, or is inside a block such as `with pytest.raises(...)`."""
        places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
        return self._is_xfail or any(line in _raising_lines(file) for file, line in places if not is_installed(file))

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        vars(config.option).update(_OVERRIDES)

    def pytest_runtest_protocol(self, item: Any) -> None:
        self._is_xfail = item.get_closest_marker("xfail") is not None

    def pytest_exception_interact(self, call: Any) -> None:
        if call.when == "collect":
            error = call.excinfo.value
            self.error = error.__cause__ if type(error).__name__ == "CollectError" and error.__cause__ else error

    def pytest_collectreport(self, report: Any) -> None:
        self._note_skip(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._note_skip(report)
        if self.outcomes.get(report.nodeid, "passed") == "passed":
            self.outcomes[report.nodeid] = report.outcome

    def _note_skip(self, report: Any) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            self.skip_reason = self.skip_reason or report.longrepr[2].removeprefix("Skipped: ")


@cache
def _raising_lines(file: str) -> frozenset[int]:
    """The lines of a file that lie in a call of `pytest.raises` or its like, or in a `with` block of one."""

    def is_raises(node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _RAISES

    return frozenset(
        line
        for node in ast.walk(ast.parse("".join(linecache.getlines(file))))
        if isinstance(node, ast.Call | ast.With)
        and (is_raises(node) if isinstance(node, ast.Call) else any(is_raises(it.context_expr) for it in node.items))
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    )
