"""`nkic run` runs a kernel on the simulated machine, and prints, saves or compares its results."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from nki_compiler.api.arrays import Array
from nki_compiler.api.errors import UsageError
from nki_compiler.api.program import BACKENDS
from nki_compiler.cli.building.programs import building
from nki_compiler.cli.cases.case import FunctionReference
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_OK, CommandError, exit_status
from nki_compiler.cli.options import data_seed_option, kernel_options, time_passes_option, tolerance_options
from nki_compiler.cli.output import atomic_write, emit, log, note, print_diagnostics
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.blame import Blame
from nki_compiler.cli.running.capturing import capture_line
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.reference import call_reference, find_reference
from nki_compiler.cli.running.results import detach, run_for_results, tensors_of
from nki_compiler.diagnostics import KernelWarning
from nki_compiler.pipeline import Goal

_SHOWN_ELEMENTS, _EDGE = 200, 3


@click.command("run")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option("--sanitize", is_flag=True, help="Detect out-of-bounds offsets, unwritten data, races and NaNs.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Run engines and DMAs in a random legal order.")
@click.option("--backend", type=click.Choice(BACKENDS), help="The backend to run on.  [default: machine]")
@click.option("--expect", metavar="FILE:FUNCTION", help="Check the results against this NumPy or torch function.")
@click.option(
    "--capture", metavar="[FILE:]LINE", help="Give the values that this line writes, in place of the results."
)
@tolerance_options
@data_seed_option
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the arrays.")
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
            failure = error  # it waits for the run, since inputs that make a reference raise often make a kernel fault
    if capture is not None:
        with showing_progress():
            captured = capture_line(built.program, arguments, capture)
        _show(captured.arrays, output)
        if not captured.arrays and not captured.fault:
            note(f"line {capture} did not run on these arguments")
    original, arguments = arguments, arguments if expected is None else detach(arguments, built.program)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        try:
            with showing_progress():
                returned, written = run_for_results(
                    built.program, arguments, backend=backend, sanitize=sanitize, seed=seed
                )
        except UsageError as error:
            raise CommandError("bad-option", str(error)) from None
        finally:
            print_diagnostics(each.message.diagnostic for each in caught if isinstance(each.message, KernelWarning))
    if failure is not None:
        raise failure
    if capture is None:
        _show(returned | written, output, values=expected is None)
    elif captured.fault:
        raise captured.fault
    if expected is None:
        return EXIT_OK
    actual = tensors_of(arguments, built.program) if expected.is_in_place else returned or written
    other, tolerance = f"`{expect or reference}`", Tolerance(rtol, atol).over(case)
    blame = Blame(built.program, original, list(returned))
    found = differences(actual, expected.arrays, built.program.arguments, tolerance, other, built.unit.site, blame)
    if not sanitize and built.program.is_lowered:
        found = [replace(each, help=f"look for the cause with --sanitize, or {each.help}") for each in found]
    print_diagnostics(found)
    if not found:
        log(f"ok: the results match {other}")
    return exit_status(found)


def _show(arrays: Mapping[str, Array], output: Path | None, *, values: bool = True) -> None:
    """Print the arrays. If they are saved, or without `values`, print only their names and types."""
    if output is not None:
        _save(arrays, output)
    emit("\n".join(_format_result(name, array, values=values and output is None) for name, array in arrays.items()))


def _format_result(name: str, array: Array, *, values: bool) -> str:
    title = f"{name}: {array.dtype.name}[{','.join(map(str, array.shape))}]"
    if not values:
        return title
    threshold = _SHOWN_ELEMENTS
    if array.size > threshold:  # only the edges are printed, so widen only those, and one more to elide
        edges = (range(n) if n <= 2 * _EDGE else [*range(_EDGE + 1), *range(-_EDGE, 0)] for n in array.shape)
        array, threshold = array[np.ix_(*edges)], 0
    text = np.array2string(_as_numpy_dtype(array), 100, precision=5, threshold=threshold, edgeitems=_EDGE)
    return f"{title}\n{text}"


def _as_numpy_dtype(array: Array) -> Array:
    """Widen bfloat16 and float8 to float32, which is exact. NumPy can neither save nor format those types."""
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)


def _save(results: Mapping[str, Array], path: Path) -> None:
    arrays: dict[str, Any] = {name: _as_numpy_dtype(array) for name, array in results.items()}
    if path.suffix == ".npy" and len(arrays) != 1:
        raise CommandError(
            "bad-option", f"a .npy file holds one array, and there are {len(arrays)}", help="write to a .npz"
        )
    with atomic_write(path) as file:
        if path.suffix == ".npy":
            np.save(file, *arrays.values())
        else:
            with zipfile.ZipFile(file, "w") as archive:  # np.savez takes the names `file` and `allow_pickle` for itself
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
    if widened := [name for name in arrays if arrays[name] is not results[name]]:
        note(f"saved {', '.join(widened)} as float32, since NumPy's format has no narrower type that holds it")
