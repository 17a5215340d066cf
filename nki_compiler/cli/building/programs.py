"""Builds the program of one case, which is the first step of `compile`, `run` and `profile`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nki_compiler.api.program import Program
from nki_compiler.cli.building.discovery import discovering
from nki_compiler.cli.building.units import Arguments, CompilationUnit
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.loading.early_exit import reporting_early_exit
from nki_compiler.cli.loading.loader import Loader
from nki_compiler.cli.output import log, note, print_diagnostics
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.diagnostics import CompileError
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.pipeline import Goal


class BuiltProgram(NamedTuple):
    unit: CompilationUnit
    program: Program
    arguments: Arguments
    loader: Loader


@contextmanager
def building(case: Case, time_passes: bool = False, goal: Goal = Goal.COMPLETE) -> Iterator[BuiltProgram]:
    """Compile a case and print its warnings.

    Inside the block the user's modules stay loaded, and their prints go to stderr.
    """
    with reporting_early_exit(), discovering(case) as discovery:
        try:
            with showing_progress():
                unit = discovery.unit()
                program = unit.compile(single_target(unit.case), Goal.COMPLETE if time_passes else goal)
        except CompileError as error:
            raise CompileError(without_ignored(error.diagnostics)) from None
        finally:
            for text in discovery.notes:
                note(text)
        print_diagnostics(without_ignored(program.diagnostics))
        if program.optimization_report is not None:
            log(str(program.optimization_report))
        if time_passes:
            _log_pass_times(program.pass_times)
        yield BuiltProgram(unit, program, unit.arguments(program), discovery.loader)


def _log_pass_times(seconds: dict[str, float]) -> None:
    total = sum(seconds.values())
    width = max(map(len, seconds), default=0)
    for name, spent in (*seconds.items(), ("total", total)):
        log(f"{name:{width}} {spent * 1e3:10.1f} ms {spent / (total or 1):7.1%}")
