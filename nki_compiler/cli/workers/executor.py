"""The executor, which decides where tasks run and collects their results."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from nki_compiler.cli.workers.task import Result, Task
from nki_compiler.diagnostics.progress import advance


class Executor(NamedTuple):
    """The options that say where tasks run: the number of local processes, or a Dask scheduler, and a time limit."""

    jobs: int | None = None
    scheduler: str | None = None
    timeout: float | None = None

    def run(
        self,
        tasks: Sequence[Task[Result]],
        label: str,
        known: Sequence[Result | None] = (),
        on_result: Callable[[int, Result], object] | None = None,
    ) -> list[Result]:
        """Return the result of each task, in order. `label` names the work in the progress bar.

        A task that has a result at its position in `known` does not run. `on_result` is called with the position and
        the result of each other task as it finishes.
        """
        results = {position: result for position, result in enumerate(known) if result is not None}
        left, done = [position for position in range(len(tasks)) if position not in results], 0
        with closing(self._events([tasks[position] for position in left])) as events:
            for event in events:
                if event is not None:
                    position, result = left[event[0]], event[1]
                    results[position], done = result, done + 1
                    if on_result is not None:
                        on_result(position, result)
                advance(label, done, len(left))
        return [results[position] for position in range(len(tasks))]

    def _events(self, tasks: Sequence[Task[Result]]) -> Generator[tuple[int, Result] | None, None, None]:
        """Yield each position and result, and None at intervals while waiting. Closing it cancels the other tasks."""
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
