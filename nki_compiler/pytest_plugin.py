"""A pytest plugin that collects the cases of nkic.toml as tests, and runs each one as `nkic test` does.

Enable it with `-p nki_compiler.pytest_plugin`. It imports the compiler only when it meets a config file.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nki_compiler.cli.cases.case import Case


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".toml":
        return None
    from nki_compiler.cli.cases.config import config_file_in

    return ConfigFile.from_parent(parent, path=file_path) if config_file_in(file_path.parent) == file_path else None


class ConfigFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from nki_compiler.cli.cases.config import read_config
        from nki_compiler.cli.errors import CommandError
        from nki_compiler.diagnostics.text import render_text

        try:
            cases = read_config(self.path).cases
        except CommandError as error:
            raise self.CollectError(render_text(error.diagnostic)) from None
        seen: Counter[str] = Counter()
        for case in cases:
            for target in case.settings.targets or [""]:
                parts = [part for part in (case.name, target) if part]
                seen[label := f"{case.kernel or case.file.stem}{parts}"] += 1
                parts += [str(seen[label])] * (seen[label] > 1)
                name = (case.kernel or case.file.stem) + f"[{'-'.join(parts)}]" * bool(parts)
                on_target = replace(case, settings=replace(case.settings, targets=(target,))) if target else case
                yield CaseTest.from_parent(self, name=name, case=on_target)


class CaseTest(pytest.Item):
    """One case on one target. It runs in a process of its own, so that no two kernels' files share modules."""

    def __init__(self, *, case: Case, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case = case

    def runtest(self) -> None:
        from nki_compiler.cli.checking.results import CheckMode
        from nki_compiler.cli.checking.testing import run_cases
        from nki_compiler.cli.running.comparison import Tolerance
        from nki_compiler.cli.workers.executor import Executor
        from nki_compiler.diagnostics.errors import warn
        from nki_compiler.diagnostics.text import render_text

        (result,) = run_cases([self.case], CheckMode(), Tolerance(), Executor())
        if result.has_errors:
            pytest.fail("\n\n".join(map(render_text, result.all_diagnostics)), pytrace=False)
        for warning in result.all_diagnostics:
            warn(warning)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.site.line - 1, self.name
