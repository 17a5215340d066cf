"""The base class of the tasks that the executor runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.errors import CommandError, diagnostics_of
from nki_compiler.diagnostics import Diagnostic, Site

Result = TypeVar("Result")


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

    def lost(self, how: str) -> Result:
        """The failed result for a task whose process ended without returning one."""
        error = CommandError("worker-lost", f"the process for {self.case} {how}", Site(str(self.case.file), 0))
        return self.failed([error.diagnostic])

    def timed_out(self, seconds: float) -> Result:
        return self.lost(f"was stopped after {seconds:g} s by --timeout")

    def exited(self, status: int | None) -> Result:
        return self.lost(f"was killed by signal {-status}" if status and status < 0 else f"exited with status {status}")
