"""`nkic lsp` is a language server, which shows diagnostics and times in an editor."""

from __future__ import annotations

from importlib.util import find_spec

import click

from nki_compiler.cli.errors import EXIT_OK, CommandError


@click.command("lsp", short_help="Run a language server on stdio.")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors always pass it
def command() -> int:
    """Run a language server on stdin and stdout.

    When a file is opened or saved, the server checks the cases in nkic.toml that use it. That runs their Python.
    """
    if find_spec("pygls") is None:
        raise CommandError("bad-option", "`nkic lsp` needs pygls", help="install the extra: nki-compiler[lsp]")
    from nki_compiler.cli.editor.server import serve

    serve()
    return EXIT_OK
