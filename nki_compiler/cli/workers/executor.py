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
        """Each task's position and result, as it ends. Closing the generator stops the rest."""
        done = 0
        for finished in self._events(tasks):
            if finished is not None:
                done += 1
                yield finished
            advance(label, done, len(tasks))

    def _events(self, tasks: Sequence[Task[Result]]) -> Generator[tuple[int, Result] | None, None, None]:
        """Results, and None now and then while there is none."""
        if not tasks:
            return
        # A script may end its process, so only a lone case with arguments is trusted with this one.
        is_single_case = len(tasks) == 1 and not tasks[0].case.uses_script
        if self.scheduler is not None:
            from nki_compiler.cli.workers.cluster import run_on_cluster

            yield from run_on_cluster(tasks, self.scheduler, self.timeout)
        elif (self.jobs == 1 or is_single_case) and self.timeout is None:
            yield from enumerate(task.perform() for task in tasks)
        else:
            from nki_compiler.cli.workers.processes import run_in_processes

            yield from run_in_processes(tasks, self.jobs, self.timeout)
