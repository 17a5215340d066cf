"""`nkic run` runs a kernel on the simulated machine, and prints, saves or compares its results."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from nki_compiler.api.errors import UsageError
from nki_compiler.api.program import BACKENDS
from nki_compiler.cli.building.programs import building
from nki_compiler.cli.cases.case import FunctionReference
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_OK, CommandError, exit_status
from nki_compiler.cli.options import data_seed_option, kernel_options, time_passes_option, tolerance_options
from nki_compiler.cli.output import log, note, print_diagnostics
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.array_output import show_arrays
from nki_compiler.cli.running.capturing import capture_line
from nki_compiler.cli.running.comparison import Tolerance
from nki_compiler.cli.running.copying import detach
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.reference import call_reference, find_reference
from nki_compiler.cli.running.results import run_for_results
from nki_compiler.cli.running.verdict import Run, compare_with_reference, recording_warnings
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.catalogue import entry
from nki_compiler.pipeline import Goal


@click.command("run")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option("--sanitize", is_flag=True, help="Detect out-of-bounds offsets, unwritten data, races and NaNs.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Run engines and DMAs in a random legal order.")
@click.option("--backend", type=click.Choice(BACKENDS), help="The backend to run on.  [default: machine]")
@click.option("--expect", metavar="FILE:FUNCTION", help="Check the results against this NumPy or torch function.")
@click.option("--capture", metavar="[FILE:]LINE", help="Show the values that this line writes instead of the results.")
@tolerance_options
@data_seed_option
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the results as .npz or .npy."
)
@time_passes_option
@kernel_options()
def command(
    kernel: str,
    sanitize: bool,
    seed: int | None,
    backend: str | None,
    expect: str | None,
    capture: str | None,
    rtol: float | None,
    atol: float | None,
    data_seed: int,
    output: Path | None,
    time_passes: bool,
    selection: Selection,
) -> int:
    """Run a kernel on the simulated machine, and print its results.

    A tensor that is given only by shape is filled with seeded random data.
    """
    if str(output) == "-":
        raise CommandError(
            "bad-option", "run cannot save arrays to stdout", help="name a .npz or .npy file, or leave -o out"
        )
    goal = Goal.COMPLETE if sanitize or seed is not None else Goal.PLAIN_RUN
    with building(selection.single_case(kernel), time_passes, goal) as built:
        arguments, how = fill_with_random_data(built.arguments, built.program, data_seed)
        if how:
            note(how)
        case = built.unit.case
        reference = FunctionReference.of(expect, case.file) if expect else case.expect
        function = reference and find_reference(reference, built)
        expected = failure = None
        try:
            expected = call_reference(*function, built, arguments) if function else None
        except CommandError as error:
            if error.diagnostic.code != "reference-failed":
                raise
            failure = error  # raised after the run, since the kernel may fault on the same inputs and say why
    if capture is not None:
        with showing_progress():
            captured = capture_line(built.program, arguments, capture)
        show_arrays(captured.arrays, output)
        if not captured.arrays and not captured.fault:
            note(f"line {capture} did not run on these arguments")
    original, arguments = arguments, arguments if expected is None else detach(arguments, built.program)
    found: list[Diagnostic] = []
    try:
        with recording_warnings(found), showing_progress():
            returned, written = run_for_results(built.program, arguments, backend=backend, sanitize=sanitize, seed=seed)
    except UsageError as error:
        raise CommandError("bad-option", str(error)) from None
    finally:
        print_diagnostics(found)
    if failure is not None:
        raise failure
    if capture is None:
        show_arrays(returned | written, output, values=expected is None)
    elif captured.fault:
        raise captured.fault
    if expected is None:
        return EXIT_OK
    other, tolerance = f"`{expect or reference}`", Tolerance(rtol, atol)
    found = compare_with_reference(built, Run(original, arguments, returned, written), expected, tolerance, other)
    if not sanitize and built.program.is_lowered:
        found = list(map(_advising_the_sanitizer, found))
    print_diagnostics(found)
    if not found:
        log(f"ok: the results match {other}")
    return exit_status(found)


def _advising_the_sanitizer(found: Diagnostic) -> Diagnostic:
    """Add that advice to a report of wrong values. A wrong shape or number of results has its own help."""
    if found.help != entry(found.code).help:
        return found
    return replace(found, help=f"look for the cause with --sanitize, or {found.help}")
