"""`nkic compile` prints a kernel's listing or its IR."""

from __future__ import annotations

from pathlib import Path

import click

from nki_compiler.api.errors import UsageError
from nki_compiler.backends.listing import listing
from nki_compiler.cli.building.programs import BuiltProgram, building
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_OK, CommandError
from nki_compiler.cli.options import kernel_options, time_passes_option
from nki_compiler.cli.output import emit, note
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.data import profile_of


@click.command("compile")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option("--emit", "form", type=click.Choice(["listing", "nki", "trn"]), default="listing", help="What to print.")
@click.option("--times", is_flag=True, help="Give each instruction's estimated start and end in the listing.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="OUT", help="Write to this file, not to stdout."
)
@time_passes_option
@kernel_options()
def command(kernel: str, form: str, times: bool, output: Path | None, time_passes: bool, selection: Selection) -> int:
    """Compile a kernel, and print its listing or its IR.

    FILE is Python, or IR that --emit printed.
    """
    if times and form != "listing":
        raise CommandError("bad-option", f"--times is for the listing, not for --emit {form}")
    with building(selection.single_case(kernel), time_passes) as built:
        text = _timed_listing(built) if times else _text(built, form)
    emit(text, output)
    return EXIT_OK


def _text(built: BuiltProgram, form: str) -> str:
    try:
        return built.program.listing() if form == "listing" else built.program.ir(form)
    except UsageError as error:
        raise CommandError("bad-option", str(error)) from None


def _timed_listing(built: BuiltProgram) -> str:
    with showing_progress():
        profile = profile_of(built.program, built.arguments, 0, note)
    return listing(built.program.module, profile.instruction_times())
