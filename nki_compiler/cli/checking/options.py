"""The options that `nkic check` and `nkic test` share."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import click

from nki_compiler.cli.checking.report import FORMATS, Reporter
from nki_compiler.cli.options import Command, with_options


def report_options(command: Command) -> Command:
    """Add the options that decide how results are reported. The command gets them as one `reporter`."""

    @functools.wraps(command)
    def with_reporter(output_format: str, warnings: str | None, junit_xml: Path | None, **values: Any) -> int:
        return command(reporter=Reporter(output_format, warnings == "error", junit_xml), **values)

    return with_options(
        click.option(
            "--format",
            "output_format",
            type=click.Choice(FORMATS),
            default="text",
            help="The output format. Text goes to stderr, and the others to stdout.",
        ),
        click.option("--junit-xml", type=click.Path(path_type=Path), metavar="FILE", help="Also write JUnit XML."),
        click.option("-W", "warnings", type=click.Choice(["error"]), help="Treat warnings as errors."),
    )(with_reporter)
