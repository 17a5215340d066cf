"""The base class of the tasks that the executor runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.errors import diagnostics_of
from nki_compiler.diagnostics import Diagnostic, Site, diagnose

Result = TypeVar("Result")
_SIGKILL = 9


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A unit of work on one case. The task and its result must be picklable."""

    case: Case

    def run(self) -> Result:
        raise NotImplementedError

    def failed(self, diagnostics: list[Diagnostic]) -> Result:
        raise NotImplementedError

    def perform(self) -> Result:
        """Run the task, and convert any exception to a failed result."""
        try:
            return self.run()
        except BrokenPipeError:
            raise
        except Exception as error:
            return self.failed(diagnostics_of(error))

    def lost(self, how: str, help: str | None = None) -> Result:
        """The failed result for a task whose process ended without returning one."""
        message = f"the process for {self.case} {how}"
        return self.failed([diagnose("worker-lost", Site(str(self.case.file), 0), message, help=help)])

    def timed_out(self, seconds: float) -> Result:
        return self.lost(f"was stopped after {seconds:g} s by --timeout", "look for an endless loop, or allow longer")

    def exited(self, status: int | None) -> Result:
        if not status or status > 0:
            return self.lost(f"exited with status {status}", "look for a call of os._exit() or os.exec*()")
        if status == -_SIGKILL:
            help = "the system sends this signal when it runs out of memory; use smaller shapes or a lower -j"
            return self.lost(f"was killed by signal {_SIGKILL}", help)
        return self.lost(f"was killed by signal {-status}")
