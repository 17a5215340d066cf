"""Checks cases in workers, or takes their results from the cache."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from nki_compiler.cli.caching.store import ResultStore
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.checking.results import CheckMode, CheckResult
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
        return result and replace(result, case=case, is_cached=True)

    def save(self, case: Case, mode: CheckMode, result: CheckResult) -> None:
        self.store.save((case if any(result.all_diagnostics) else _without_line(case), mode), result)


def _without_line(case: Case) -> Case:
    return replace(case, site=Site(case.site.file, 0))


def check_cases(
    cases: Sequence[Case], mode: CheckMode, executor: Executor, cache: CheckCache | None
) -> list[CheckResult]:
    """The result of checking each case, in order. If all are cached, the compiler is not even imported."""
    results = {position: result for position, case in enumerate(cases) if cache and (result := cache.load(case, mode))}
    if left := [position for position in range(len(cases)) if position not in results]:
        from nki_compiler.cli.checking.task import CheckTask

        tasks = [CheckTask(cases[position], mode, records_dependencies=cache is not None) for position in left]
        with closing(executor.results(tasks, "checking")) as finished:
            for index, result in finished:
                results[left[index]] = replace(result, case=tasks[index].case)
                if cache is not None:
                    cache.save(tasks[index].case, mode, result)
        if cache is not None:
            cache.store.prune()
    return [results[position] for position in range(len(cases))]
