"""`nkic run` runs a kernel on the simulated machine, and prints, saves or compares its results."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

from nki_compiler.api.arrays import Array
from nki_compiler.api.errors import UsageError
from nki_compiler.api.program import BACKENDS
from nki_compiler.cli.building.programs import BuiltProgram, building
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_OK, CommandError, did_you_mean, exit_status
from nki_compiler.cli.files import split_reference
from nki_compiler.cli.loading.failures import file_failure
from nki_compiler.cli.options import data_seed_option, kernel_options, time_passes_option, tolerance_options
from nki_compiler.cli.output import atomic_write, emit, log, note, print_diagnostics
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.cli.running.data import fill_with_random_data
from nki_compiler.cli.running.results import arrays_in, copy_arguments, run_for_results, tensors_of
from nki_compiler.diagnostics import CompileError, KernelWarning
from nki_compiler.diagnostics.text import short_path


@click.command("run")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option("--sanitize", is_flag=True, help="Detect out-of-bounds offsets, unwritten data and races.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Run engines and DMAs in a random legal order.")
@click.option("--backend", type=click.Choice(BACKENDS), help="The backend to run on.  [default: machine]")
@click.option("--expect", metavar="FILE:FUNCTION", help="Check the results against this NumPy function.")
@tolerance_options
@data_seed_option
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the results.")
@time_passes_option
@kernel_options()
def command(
    kernel: str,
    sanitize: bool,
    seed: int | None,
    backend: str | None,
    expect: str | None,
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
    with building(selection.single_case(kernel), time_passes) as built:
        arguments, how = fill_with_random_data(built.arguments, built.program, data_seed)
        if how:
            note(how)
        expected = _expected(expect, built, copy_arguments(arguments)) if expect else None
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
    results = returned | written
    if output is not None:
        _save(results, output)
    emit("\n".join(_format_result(name, array, values=output is None) for name, array in results.items()))
    if expected is None:
        return EXIT_OK
    wanted, left = expected
    # A function that returns nothing works in place, so then the arguments are compared.
    actual = (returned or written) if wanted else tensors_of(arguments, built.program)
    other = f"`{expect}`"
    found = differences(actual, wanted or left, built.program, Tolerance(rtol, atol), other, built.unit.site)
    print_diagnostics(found)
    if not found:
        log(f"ok: the results match {other}")
    return exit_status(found)


def _expected(reference: str, built: BuiltProgram, arguments: Arguments) -> tuple[list[Array], list[Array]]:
    """Call the reference function. Returns its results, and its tensor arguments after the call."""
    file, name = split_reference(reference) if ":" in reference else (built.unit.case.file, reference)
    names = built.loader.names_in(file)
    function: Any = names.get(name or "")
    if not callable(function):
        help = did_you_mean(name or "", names) or "write --expect FILE:FUNCTION"
        raise CommandError("bad-option", f"{short_path(file)} has no function `{name or ''}`", help=help)
    try:
        result = function(*arguments.args, **arguments.kwargs)
    except (Exception, SystemExit) as error:
        if isinstance(error, TypeError) and error.__traceback__ and error.__traceback__.tb_next is None:
            raise CommandError("bad-option", f"`{name}` must take the kernel's arguments: {error}") from None
        raise CompileError(file_failure(error, file)) from None
    returned = list(arrays_in(result).values())
    if result is not None and not returned:
        raise CommandError("bad-option", f"`{name}` returns a {type(result).__name__}, not arrays")
    return returned, list(tensors_of(arguments, built.program).values())


def _format_result(name: str, array: Array, *, values: bool) -> str:
    title = f"{name}: {array.dtype.name}[{','.join(map(str, array.shape))}]"
    return (
        f"{title}\n{np.array2string(_as_numpy_dtype(array), precision=5, threshold=200, max_line_width=100)}"
        if values
        else title
    )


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
            np.savez(file, **arrays)
    if widened := [name for name in arrays if arrays[name] is not results[name]]:
        note(f"saved {', '.join(widened)} as float32, since NumPy's format has no narrower type that holds it")
