"""Runs a program under the sanitizer and compares it with its case's reference, for `test` and `sweep --verify`."""

from __future__ import annotations

import warnings
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from nki_compiler.api.arrays import Array
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.reference import call_reference, find_reference
from nki_compiler.cli.running.results import run_for_results, tensors_of
from nki_compiler.diagnostics import DeviceError, Diagnostic, KernelWarning
from nki_compiler.tracer import map_leaves
from nki_compiler.tracer.arguments import is_tensor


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
    original = arguments = fill_with_random_data(built.arguments, program, data_seed)[0]
    if program.written_arguments:
        copies: dict[int, Any] = {}  # so that a tensor that is passed twice stays one tensor
        arguments = map_leaves(arguments, is_tensor, lambda _, tensor: deepcopy(tensor, copies))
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
        verdict.diagnostics += differences(
            actual, expected.arrays, program.arguments, tolerance.over(case), f"`{case.expect}`", built.unit.site
        )
    return verdict
