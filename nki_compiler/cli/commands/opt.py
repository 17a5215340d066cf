"""`nkic opt` runs passes on IR. It is built on the driver of xdsl-opt."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from nki_compiler.api.ir_reader import header_failure, parse_failure, structure_failure
from nki_compiler.cli.building.passes import guarded, passes_in
from nki_compiler.cli.errors import EXIT_KERNEL_ERROR, EXIT_OK, CommandError, diagnostics_of, did_you_mean, exit_status
from nki_compiler.cli.expectations import expectation_mismatches
from nki_compiler.cli.files import decode_text, read_text
from nki_compiler.cli.loading.early_exit import reporting_early_exit
from nki_compiler.cli.loading.loader import loading
from nki_compiler.cli.options import no_locations_option
from nki_compiler.cli.output import emit, log, print_diagnostics
from nki_compiler.diagnostics import CompileError, Diagnostic, Site, collecting
from nki_compiler.dialects.parser import new_parser
from nki_compiler.dialects.text import without_locations
from nki_compiler.universe import UNIVERSE

_SEPARATOR = "// -----"


class _Driver(xDSLOptMain):
    """The xdsl-opt driver, changed to report diagnostics and to stop after the first pass that has an error."""

    def __init__(self, xdsl_options: Sequence[str], extra_passes: Sequence[type[ModulePass]], locations: bool) -> None:
        self.extra_passes, self.locations = extra_passes, locations
        super().__init__("The options of xdsl-opt that nkic opt passes on.", xdsl_options)

    def register_all_passes(self) -> None:
        super().register_all_passes()  # type: ignore[no-untyped-call]
        self.available_passes |= {each.name: lambda each=each: each for each in self.extra_passes}

    def setup_pipeline(self) -> None:
        try:
            for spec in parse_pipeline(self.args.passes):
                if spec.name not in self.available_passes:
                    help = did_you_mean(spec.name, self.available_passes) or "`nkic opt --list-passes` lists the passes"
                    raise CommandError("bad-option", f"there is no pass `{spec.name}`", help=help)
            super().setup_pipeline()  # type: ignore[no-untyped-call]
        except (ArgSpecParseError, ValueError) as error:
            raise CommandError("bad-option", f"cannot read -p {self.args.passes}", notes=[str(error)]) from None

    def output_resulting_program(self, prog: ModuleOp) -> str:
        return super().output_resulting_program(prog if self.locations else without_locations(prog))

    def transform(self, text: str, name: str, print_after_all: bool) -> tuple[ModuleOp | None, list[Diagnostic]]:
        """Parse the text and run the passes. Returns the module, or None after an error, and the diagnostics."""
        try:
            module = new_parser(self.ctx, text, name).parse_module(not self.args.no_implicit_module)
        except Exception as error:
            return None, [parse_failure(error, name)]
        if failure := header_failure(module, name):
            return None, [failure]

        def between(previous: ModulePass | None, module: ModuleOp, following: ModulePass | None) -> None:
            if exit_status(found) != EXIT_OK:
                raise CompileError(())
            if not self.args.disable_verify and (failure := structure_failure(module, name)):
                after = [f"the pass `{previous.name}` left it so"] if previous else []
                raise CompileError([replace(failure, notes=(*after, *failure.notes))])
            if self.pipeline.callback is not None:
                self.pipeline.callback(previous, module, following)
            if previous is not None and print_after_all:
                log(f"// IR after {previous.name}\n{self.output_resulting_program(module)}")

        with collecting() as found:
            try:
                passes = tuple(guarded(each, Site(name, 0)) for each in self.pipeline.passes)
                PassPipeline(passes, between).apply(self.ctx, module)
            except (CompileError, CommandError) as error:
                return None, found + diagnostics_of(error)
        return module, found


def _split_input(text: str) -> list[str]:
    """Split the input at its separators. Each chunk is padded with newlines, so that it keeps its line numbers."""
    chunks, line = [], 0
    for chunk in re.split(rf"(?m)^[ \t]*{_SEPARATOR}[ \t]*$", text):
        chunks.append("\n" * line + chunk)
        line += chunk.count("\n")
    return chunks


def _pass_list(extra_passes: Sequence[type[ModulePass]]) -> str:
    passes = [*(load() for load in UNIVERSE.all_passes.values()), *extra_passes]
    titles = {each.name: (inspect.getdoc(each) or "").partition("\n")[0] for each in passes}
    width = max(map(len, titles), default=0)
    return "\n".join(f"{name:{width}}  {title}" for name, title in sorted(titles.items()))


@click.command("opt", context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[FILE.mlir] [XDSL-OPTION]...")
@click.option("-p", "--passes", default="", metavar="PASS,PASS", help="The passes to run, in order.")
@click.option("--load", multiple=True, metavar="FILE.py|MODULE", help="Load the passes defined there, for -p.")
@click.option("--list-passes", is_flag=True, help="List nkic's passes and stop.")
@click.option("--print-after-all", is_flag=True, help="Print the IR on stderr after each pass.")
@click.option("--verify-diagnostics", is_flag=True, help="Succeed if the diagnostics are those that comments expect.")
@click.option("--split-input-file", is_flag=True, help=f"Treat each part between `{_SEPARATOR}` lines as a file.")
@no_locations_option
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write to this file, not to stdout.")
def command(
    words: tuple[str, ...],
    passes: str,
    load: tuple[str, ...],
    list_passes: bool,
    print_after_all: bool,
    verify_diagnostics: bool,
    split_input_file: bool,
    no_locations: bool,
    output: Path | None,
) -> int:
    """Run passes on IR from a file or stdin, and print the result.

    Other options of xdsl-opt, such as --print-op-generic and --time-passes, work too.
    """
    with _passes_from(load) as extra_passes:
        if list_passes:
            text, failed = _pass_list(extra_passes), False
        else:
            driver = _Driver([*words, f"--passes={passes}"], extra_passes, not no_locations)
            text, failed = _transformed(driver, split_input_file, print_after_all, verify_diagnostics)
    if text and not (failed and output):
        emit(text, output)
    return EXIT_KERNEL_ERROR if failed else EXIT_OK


@contextmanager
def _passes_from(sources: Sequence[str]) -> Iterator[list[type[ModulePass]]]:
    if not sources:
        yield []
        return
    with reporting_early_exit(), loading() as loader:
        yield [each for source in sources for each in passes_in(source, loader)]


def _transformed(
    driver: _Driver, split_input_file: bool, print_after_all: bool, verify_diagnostics: bool
) -> tuple[str, bool]:
    """Run the passes on the input. Returns the IR of the chunks without errors, and whether the command failed."""
    if driver.args.input_file in (None, "-"):
        name, text = "stdin", decode_text(sys.stdin.buffer.read(), "stdin")
    else:
        name, text = driver.args.input_file, read_text(Path(driver.args.input_file))
    printed, failed = [], False
    for chunk in _split_input(text) if split_input_file else [text]:
        module, found = driver.transform(chunk, name, print_after_all)
        if verify_diagnostics:
            found = expectation_mismatches(chunk, name, found)
        print_diagnostics(found)
        failed |= bool(found) if verify_diagnostics else module is None
        printed.append("" if module is None else driver.output_resulting_program(module))
    return f"{_SEPARATOR}\n".join(printed) if any(printed) else "", failed
