"""`nkic profile` estimates how long a kernel takes, and reports what limits it."""

from __future__ import annotations

import json
from pathlib import Path

import click

from nki_compiler.cli.building.programs import building
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.errors import EXIT_OK
from nki_compiler.cli.options import data_seed_option, kernel_options, time_passes_option
from nki_compiler.cli.output import emit, note, render_rich
from nki_compiler.cli.progress_bar import showing_progress
from nki_compiler.cli.running.data import profile_of


@click.command("profile", short_help="Estimate a kernel's time, and report what limits it.")
@click.argument("kernel", metavar="FILE[:KERNEL]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the report.")
@click.option("--trace", type=click.Path(path_type=Path), metavar="OUT.json", help="Write a trace for Perfetto.")
@click.option(
    "--html", type=click.Path(path_type=Path), metavar="OUT.html", help="Write an HTML report with a timeline."
)
@click.option("--no-advice", is_flag=True, help="Leave out the advice, which compiles the kernel again.")
@data_seed_option
@time_passes_option
@kernel_options()
def command(
    kernel: str,
    as_json: bool,
    trace: Path | None,
    html: Path | None,
    no_advice: bool,
    data_seed: int,
    time_passes: bool,
    selection: Selection,
) -> int:
    """Estimate a kernel's time, and report what limits it and what to change."""
    with building(selection.single_case(kernel), time_passes) as built, showing_progress():
        profile = profile_of(built.program, built.arguments, data_seed, note)
        if no_advice:
            profile.advisor = tuple
        _ = profile.advice  # advice recompiles, so compute it while the progress bar and the stdout redirect are active
    if trace is not None:
        from nki_compiler.backends.timing.perfetto import trace_json

        emit(trace_json(profile), trace)
    if html is not None:
        from nki_compiler.backends.timing.html import html_page

        emit(html_page(profile), html)
    if as_json:
        emit(json.dumps(profile.to_json(), indent=2))
    else:
        from nki_compiler.backends.timing.report import render

        emit(render_rich(render(profile)))
    return EXIT_OK
