"""The output of commands. Results go to stdout or to a file, and everything else goes to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import click

from nki_compiler.cli.errors import CommandError
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.diagnostics.text import printable, render_text


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Print diagnostics on stderr, in colour on a terminal."""
    colour = not os.environ.get("NO_COLOR") and (bool(os.environ.get("FORCE_COLOR")) or sys.stderr.isatty())
    for diagnostic in diagnostics:
        if diagnostic.code == "internal-error":
            log(f"error[internal-error]: {diagnostic.message}; please {diagnostic.help}")
        else:
            click.echo(render_text(diagnostic, colour=colour) + "\n", file=sys.stderr, color=colour)


def log(text: str) -> None:
    """Print a line on stderr, with terminal control characters replaced."""
    click.echo(printable(text), file=sys.stderr)


def note(text: str) -> None:
    log(f"note: {text}")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def emit(text: str, path: Path | None = None) -> None:
    """Write a result to the file, or else to stdout, and end it with a newline."""
    text = text if text.endswith("\n") else text + "\n"
    if path is not None and str(path) != "-":
        with atomic_write(path) as file:
            file.write(text.encode("utf-8", "backslashreplace"))
        return
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the text still buffered would fail again at exit
        raise CommandError("cannot-write", f"cannot write the output: {error.strerror}") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `path` if the block succeeds. A device or a pipe is written directly."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        final = Path(os.path.realpath(path))
        temporary = final.with_name(f".nkic-{os.urandom(6).hex()}.tmp")
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                temporary.chmod(final.stat().st_mode)
            temporary.replace(final)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError("cannot-write", f"cannot write {path}: {error.strerror or error}") from None


def render_rich(renderable: object) -> str:
    """Render a rich object as text for stdout. If stdout is not a terminal, the width is 120 columns."""
    from rich.console import Console

    console = Console(file=sys.stdout, width=None if sys.stdout.isatty() else 120, highlight=False)
    with console.capture() as capture:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in capture.get().split("\n"))
