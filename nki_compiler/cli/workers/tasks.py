"""Tasks, and the choice of where they run."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.faults import Fault, diagnostics_of
from nki_compiler.diagnostics import Diagnostic, Site
from nki_compiler.diagnostics.progress import advance

Result = TypeVar("Result")


@dataclass(frozen=True)
class Task(Generic[Result]):
    """Work on one case. Both it and its result can be pickled."""

    case: Case

    def run(self) -> Result:
        raise NotImplementedError

    def failed(self, diagnostics: list[Diagnostic]) -> Result:
        raise NotImplementedError

    def perform(self) -> Result:
        """The result, whatever goes wrong."""
        try:
            return self.run()
        except BrokenPipeError:
            raise
        except Exception as error:
            return self.failed(diagnostics_of(error))

    def lost(self, how: str) -> Result:
        """The result of a task whose process never gave one."""
        fault = Fault("worker-lost", f"the process for {self.case} {how}", Site(str(self.case.file), 0))
        return self.failed([fault.diagnostic])

    def timed_out(self, seconds: float) -> Result:
        return self.lost(f"was stopped after {seconds:g} s by --timeout")

    def exited(self, status: int | None) -> Result:
        return self.lost(f"was killed by signal {-status}" if status and status < 0 else f"exited with status {status}")


@dataclass(frozen=True)
class Workers:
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
        is_lone = len(tasks) == 1 and not tasks[0].case.uses_script
        if self.scheduler is not None:
            from nki_compiler.cli.workers.cluster import run_on_cluster

            yield from run_on_cluster(tasks, self.scheduler, self.timeout)
        elif (self.jobs == 1 or is_lone) and self.timeout is None:
            yield from enumerate(task.perform() for task in tasks)
        else:
            from nki_compiler.cli.workers.processes import run_in_processes

            yield from run_in_processes(tasks, self.jobs, self.timeout)
