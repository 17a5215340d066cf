"""Checks cases in workers, or takes their results from the cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nki_compiler.cli.caching.store import ResultStore
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.checking.results import CheckMode, CheckResult
from nki_compiler.cli.checking.task import CheckTask
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.diagnostics import Site


class CheckCache:
    """The results of earlier checks.

    A diagnostic may cite the line of its case. A result without any is stored under a key without that line, so it
    stays valid when other cases are added above it.
    """

    def __init__(self) -> None:
        self.store: ResultStore[CheckResult] = ResultStore("checks")

    def load(self, case: Case, mode: CheckMode) -> CheckResult | None:
        result = self.store.load((_without_line(case), mode)) or self.store.load((case, mode))
        return result and replace(result, is_cached=True)

    def save(self, case: Case, mode: CheckMode, result: CheckResult) -> None:
        self.store.save((case if any(result.all_diagnostics) else _without_line(case), mode), result)


def _without_line(case: Case) -> Case:
    return replace(case, site=Site(case.site.file, 0))


def check_cases(
    cases: Sequence[Case], mode: CheckMode, executor: Executor, cache: CheckCache | None
) -> list[CheckResult]:
    """The result of checking each case, in order. If all are cached, the compiler is not even imported."""
    tasks = [CheckTask(case, mode, records_dependencies=cache is not None) for case in cases]
    if cache is None:
        results = executor.run(tasks, "checking")
    else:
        known = [cache.load(case, mode) for case in cases]
        results = executor.run(tasks, "checking", known, lambda index, result: cache.save(cases[index], mode, result))
        if not all(known):
            cache.store.prune()
    return with_cases(results, cases)


def with_cases(results: Sequence[CheckResult], cases: Sequence[Case]) -> list[CheckResult]:
    """Attach each result's case. A worker on a cluster has other paths in its copy, and the cache an older line."""
    return [replace(result, case=case) for result, case in zip(results, cases)]
