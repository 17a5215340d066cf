"""`nkic explain` prints the catalogue's entry for a diagnostic code."""

from __future__ import annotations

import textwrap

import click

from nki_compiler.cli.errors import EXIT_OK, CommandError, did_you_mean
from nki_compiler.cli.output import emit
from nki_compiler.diagnostics.catalogue import Entry, entries

_WHEN = {"run": "when it runs", "sanitize": "when it runs with --sanitize"}


@click.command("explain")
@click.argument("code", required=False)
def command(code: str | None) -> int:
    """Explain a diagnostic's code, with a wrong and a right kernel.

    Without CODE, list every code.
    """
    known = entries()
    if code is None:
        width = max(map(len, known))
        emit("\n".join(f"{name:{width}}  {each.severity:7}  {each.title}" for name, each in sorted(known.items())))
        return EXIT_OK
    name = code.strip().lower().removeprefix("error[").removeprefix("warning[").strip("[]:").replace("_", "-")
    if name not in known:
        raise CommandError(
            "bad-option", f"there is no code `{code}`", help=did_you_mean(name, known) or "`nkic explain` lists them"
        )
    emit(_explanation(known[name]))
    return EXIT_OK


def _explanation(entry: Entry) -> str:
    parts = [f"{entry.severity}[{entry.code}]: {entry.title}", textwrap.fill(entry.reason, 100)]
    if entry.allow:
        parts.append(textwrap.fill(entry.allow_note, 100))
    parts.append(textwrap.fill(f"help: {entry.help}", 100, subsequent_indent=" " * 6))
    if entry.wrong:
        limits = [f"--{name.replace('_', '-')} {value}" for name, value in entry.limits.items()]
        setting = " ".join([f"--target {entry.target}", *[f"--lnc {entry.lnc}"] * (entry.lnc > 1), *limits])
        when = _WHEN.get(entry.stage, "when it is compiled")
        parts += [f"This kernel gets the {entry.severity} {when} ({setting}):", _indented(entry.wrong)]
        parts += ["This one does not:", _indented(entry.right)]
        if entry.args:
            parts += ["Both are called as:", _indented(f"kernel({', '.join(entry.args)})")]
    return "\n\n".join(parts)


def _indented(code: str) -> str:
    return textwrap.indent(code.strip("\n"), "    ")
