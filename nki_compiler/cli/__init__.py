"""The `nkic` command. Each subcommand is a file in commands/, which is imported only when it is used.

Options and config files describe a case (`cases`). Running the case's file (`loading`) gives a compilation unit, which
is compiled (`building`) and then perhaps run (`running`). `check`, `test` and `sweep` make a task of each case
(`checking`, `sweeping`), an executor runs the tasks (`workers`), and their results are kept for reuse (`caching`). The
language server (`editor`) checks cases in the same way.
"""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from nki_compiler.cli.process import exit_without_waiting, interrupt_on_sigterm

COMMANDS = ("compile", "check", "test", "run", "exec", "profile", "sweep", "opt", "explain", "lsp")
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


class _CommandGroup(click.Group):
    """The command group. It loads commands lazily, and turns every exception into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            from nki_compiler.cli.errors import did_you_mean

            ctx.fail(f"No such command {cmd_name!r}; {did_you_mean(cmd_name, COMMANDS) or 'see --help'}")
        command: click.Command = import_module(f"{__name__}.commands.{cmd_name}").command
        return command

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's main program, and first tune the garbage collector, signals and streams for that."""
        gc.set_threshold(200_000, 50)  # most objects from imports stay alive, so collecting them wastes time
        interrupt_on_sigterm()
        for stream in (sys.stdout, sys.stderr):
            if reconfigure := getattr(stream, "reconfigure", None):
                reconfigure(errors="backslashreplace")
        try:
            return self.main(*args, **kwargs)
        except SystemExit as end:
            exit_without_waiting(end.code if isinstance(end.code, int) else int(end.code is not None))
            raise
        finally:
            gc.freeze()  # skips the full collections at interpreter shutdown

    def invoke(self, ctx: click.Context) -> None:
        try:
            status = self._status_of_command(ctx)
            sys.stdout.flush()
        except (KeyboardInterrupt, click.Abort):
            status = _INTERRUPTED
        except BrokenPipeError:
            for descriptor in (1, 2):  # or Python would fail again when it flushes at exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            status = _PIPE_CLOSED
        ctx.exit(status)

    def _status_of_command(self, ctx: click.Context) -> int:
        try:
            return int(super().invoke(ctx) or 0)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from nki_compiler.cli.errors import diagnostics_of, exit_status
            from nki_compiler.cli.output import print_diagnostics

            found = diagnostics_of(error)
        print_diagnostics(found)
        return exit_status(found)


@click.group(
    cls=_CommandGroup, name="nkic", context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="nki-compiler", prog_name="nkic")
def main() -> None:
    """Compile, check, run and time NKI kernels without a device.

    Exit status: 0 for success, 1 for an error in a kernel, 2 for a usage error, 3 for a bug in nkic.
    """
