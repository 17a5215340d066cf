"""Judges a run: it collects the sanitizer's findings, and compares the results with those of the reference."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from nki_compiler.api.arrays import Array
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.running.blame import Blame
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.copying import detach
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.reference import Expected, call_reference, find_reference
from nki_compiler.cli.running.results import run_for_results, tensors_of
from nki_compiler.diagnostics import DeviceError, Diagnostic, KernelWarning


class Run(NamedTuple):
    """A finished run: its arguments before and after, the tensors that it returned and the arguments that it wrote."""

    before: Arguments
    after: Arguments
    returned: dict[str, Array]
    written: dict[str, Array]


@dataclass
class Verdict:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """The findings of the sanitizer, and the results that differ from the reference."""
    results: dict[str, Array] = field(default_factory=dict)
    """The tensors that the kernel returned and the arguments that it wrote. There are none after a fault."""


def run_and_compare(built: BuiltProgram, data_seed: int, tolerance: Tolerance, *, sanitize: bool = True) -> Verdict:
    """Run the program without changing its arguments. `tolerance` overrides that of the case."""
    case, program, verdict = built.unit.case, built.program, Verdict()
    reference = case.expect and find_reference(case.expect, built)
    original = fill_with_random_data(built.arguments, program, data_seed)[0]
    arguments = detach(original, program)
    try:
        with recording_warnings(verdict.diagnostics):
            returned, written = run_for_results(program, arguments, sanitize=sanitize)
    except DeviceError as error:
        verdict.diagnostics.append(error.diagnostic)
        return verdict
    verdict.results = returned | written
    if reference:  # it runs second, since inputs that make the kernel fault often make it raise too
        run, expected = Run(original, arguments, returned, written), call_reference(*reference, built, original)
        verdict.diagnostics += compare_with_reference(built, run, expected, tolerance, f"`{case.expect}`")
    return verdict


def compare_with_reference(
    built: BuiltProgram, run: Run, expected: Expected, tolerance: Tolerance, reference_name: str
) -> list[Diagnostic]:
    """Return a diagnostic for each result that differs. `tolerance` overrides that of the case."""
    program, unit = built.program, built.unit
    actual = tensors_of(run.after, program) if expected.is_in_place else run.returned or run.written
    blame = Blame(program, run.before, list(run.returned))
    return differences(
        actual, expected.arrays, program.arguments, tolerance.over(unit.case), reference_name, unit.site, blame
    )


@contextmanager
def recording_warnings(found: list[Diagnostic]) -> Iterator[None]:
    """Append the diagnostic of each KernelWarning inside the block to `found`, even if the block raises."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        try:
            yield
        finally:
            found += [each.message.diagnostic for each in caught if isinstance(each.message, KernelWarning)]
