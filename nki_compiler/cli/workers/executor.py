"""The executor, which decides where tasks run and collects their results."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from nki_compiler.cli.workers.task import Result, Task
from nki_compiler.diagnostics.progress import advance


@dataclass(frozen=True)
class Executor:
    jobs: int | None = None
    scheduler: str | None = None
    timeout: float | None = None

    def results(self, tasks: Sequence[Task[Result]], label: str) -> Generator[tuple[int, Result], None, None]:
        """Yield each task's position and result as it finishes. Closing the generator cancels the other tasks."""
        done = 0
        for finished in self._events(tasks):
            if finished is not None:
                done += 1
                yield finished
            advance(label, done, len(tasks))

    def _events(self, tasks: Sequence[Task[Result]]) -> Generator[tuple[int, Result] | None, None, None]:
        """Yield the results, and None at intervals while waiting, so that the progress bar can refresh."""
        if not tasks:
            return
        if self.scheduler is not None:
            from nki_compiler.cli.workers.cluster import run_on_cluster

            yield from run_on_cluster(tasks, self.scheduler, self.timeout)
        else:
            from nki_compiler.cli.workers.processes import run_in_processes

            is_single_case = len(tasks) == 1 and not tasks[0].case.uses_script
            is_interactive = (self.jobs == 1 or is_single_case) and self.timeout is None
            yield from run_in_processes(tasks, self.jobs, self.timeout, is_interactive=is_interactive)
