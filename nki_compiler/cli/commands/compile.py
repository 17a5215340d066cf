"""`nkic compile` prints a kernel's listing, its IR or equivalent NKI source."""

from __future__ import annotations

from pathlib import Path

import click

from nki_compiler.api.errors import UsageError
from nki_compiler.backends.listing import listing, stable_listing
from nki_compiler.cli.building.programs import BuiltProgram, building
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_OK, CommandError
from nki_compiler.cli.options import kernel_options, no_locations_option, time_passes_option
from nki_compiler.cli.output import emit, note
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.data import profile_of


@click.command("compile")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option(
    "--emit",
    "output_kind",
    type=click.Choice(["listing", "nki", "trn", "python"]),
    default="listing",
    help="What to print: the listing, the IR of a dialect, or NKI source.  [default: listing]",
)
@click.option("--times", is_flag=True, help="Show each instruction's estimated start and end in the listing.")
@click.option("--stable", is_flag=True, help="Print a listing that diffs well, without lines, addresses or semaphores.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="OUT", help="Write to this file, not to stdout."
)
@no_locations_option
@time_passes_option
@kernel_options()
def command(
    kernel: str,
    output_kind: str,
    times: bool,
    stable: bool,
    no_locations: bool,
    output: Path | None,
    time_passes: bool,
    selection: Selection,
) -> int:
    """Compile a kernel, and print its listing, its IR or equivalent NKI source.

    The listing shows the instructions of each engine. FILE is Python, or IR that --emit printed.
    """
    if times and output_kind != "listing":
        raise CommandError("bad-option", f"--times is for the listing, not for --emit {output_kind}")
    if stable and (times or output_kind != "listing"):
        other = "--times" if times else f"--emit {output_kind}"
        raise CommandError("bad-option", f"--stable is for the plain listing, and cannot be combined with {other}")
    if no_locations and output_kind not in ("nki", "trn"):
        other = "the listing" if output_kind == "listing" else "Python source"
        raise CommandError(
            "bad-option", f"--no-locations is for IR, not for {other}", help="use --emit nki or --emit trn"
        )
    case = selection.single_case(kernel)
    if output is not None and case.file.suffix == ".py" and output.resolve() == case.file.resolve():
        raise CommandError("cannot-write", f"{output} is the kernel's own source", help="give -o another file")
    with building(case, time_passes) as built:
        if stable:
            text = stable_listing(built.program.module)
        else:
            text = _timed_listing(built) if times else _text(built, output_kind, not no_locations)
    emit(text, output)
    return EXIT_OK


def _text(built: BuiltProgram, output_kind: str, locations: bool) -> str:
    try:
        if output_kind == "python":
            return built.program.source()
        if output_kind == "listing":
            return built.program.listing()
        return built.program.ir(output_kind, locations=locations)
    except UsageError as error:
        raise CommandError("bad-option", str(error)) from None


def _timed_listing(built: BuiltProgram) -> str:
    with showing_progress():
        profile = profile_of(built.program, built.arguments, 0, note)
    return listing(built.program.module, profile.instruction_times())
