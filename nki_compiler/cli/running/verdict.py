"""Runs a program under the sanitizer and compares it with its case's reference, for `test` and `sweep --verify`."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field

from nki_compiler.api.arrays import Array
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.running.blame import Blame
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.reference import call_reference, find_reference
from nki_compiler.cli.running.results import detach, run_for_results, tensors_of
from nki_compiler.diagnostics import DeviceError, Diagnostic, KernelWarning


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
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        try:
            returned, written = run_for_results(program, arguments, sanitize=sanitize)
        except DeviceError as error:
            returned, written, reference = {}, {}, None
            verdict.diagnostics.append(error.diagnostic)
    verdict.diagnostics[:0] = [each.message.diagnostic for each in caught if isinstance(each.message, KernelWarning)]
    verdict.results = returned | written
    if reference:  # it runs second, since inputs that make the kernel fault often make it raise too
        expected = call_reference(*reference, built, original)
        actual = tensors_of(arguments, program) if expected.is_in_place else returned or written
        other, blame = f"`{case.expect}`", Blame(program, original, list(returned))
        verdict.diagnostics += differences(
            actual, expected.arrays, program.arguments, tolerance.over(case), other, built.unit.site, blame
        )
    return verdict
