"""`nkic explain` prints the catalogue's entry for a diagnostic code."""

from __future__ import annotations

import re
import textwrap

import click

from nki_compiler.cli.errors import EXIT_OK, CommandError, did_you_mean
from nki_compiler.cli.output import emit
from nki_compiler.diagnostics.catalogue import Entry, entries, entries_for_vendor_code

_VENDOR_CODE = re.compile(r"(?:\bNCC[_-]|^)([A-Z]{3,5}\d{3})\b")
_WHEN = {"run": "when it runs", "sanitize": "when it runs with --sanitize"}


@click.command("explain")
@click.argument("code", required=False)
def command(code: str | None) -> int:
    """Explain a diagnostic code, with examples.

    CODE may also be an error code of the vendor's compiler, such as NCC_IBIR092. Without CODE, list every code.
    """
    known = entries()
    if code is None:
        emit(_listing(list(known.values())))
        return EXIT_OK
    if match := _VENDOR_CODE.search(code.upper()):
        emit(_vendor_explanation(f"NCC_{match[1]}"))
        return EXIT_OK
    name = code.strip().lower().removeprefix("error[").removeprefix("warning[").strip("[]:").replace("_", "-")
    if name not in known:
        raise CommandError(
            "bad-option", f"there is no code `{code}`", help=did_you_mean(name, known) or "`nkic explain` lists them"
        )
    emit(_explanation(known[name]))
    return EXIT_OK


def _listing(listed: list[Entry]) -> str:
    width = max(len(each.code) for each in listed)
    return "\n".join(sorted(f"{each.code:{width}}  {each.severity:7}  {each.title}" for each in listed))


def _vendor_explanation(vendor_code: str) -> str:
    """List the rules for a code of the vendor's compiler. If there is only one, explain it in full."""
    found = entries_for_vendor_code(vendor_code)
    if not found:
        covered = sorted({code for each in entries().values() for code in each.vendor_codes})
        help = "run `nkic check` on the kernel all the same, because many rules have no known vendor code"
        if nearest := did_you_mean(vendor_code, [code for code in covered if code[-3:] == vendor_code[-3:]]):
            help = nearest
        raise CommandError("bad-option", f"no rule of nkic is known to match `{vendor_code}`", help=help)
    if len(found) == 1:
        return f"{vendor_code} matches this rule of nkic:\n\n{_explanation(found[0])}"
    ending = "`nkic check` says which of them a kernel breaks, and `nkic explain CODE` explains one."
    return f"{vendor_code} matches these rules of nkic:\n\n{_indented(_listing(found))}\n\n{ending}"


def _explanation(entry: Entry) -> str:
    parts = [f"{entry.severity}[{entry.code}]: {entry.title}"]
    parts += [textwrap.fill(text, 100) for text in (entry.reason, entry.evidence_note, entry.allow_note) if text]
    parts.append(textwrap.fill(f"help: {entry.help}", 100, subsequent_indent=" " * 6))
    if entry.wrong:
        limits = [f"--{name.replace('_', '-')} {value}" for name, value in entry.limits.items()]
        variables = [f"{name}={value}" for name, value in entry.environment.items()]
        counts = [f"--{name} {count}" for name, count in (("lnc", entry.lnc), ("ranks", entry.ranks)) if count > 1]
        setting = " ".join([*variables, f"--target {entry.target}", *counts, *limits])
        when = _WHEN.get(entry.stage, "when it is compiled")
        parts += [f"This kernel gets the {entry.severity} {when} ({setting}):", _indented(entry.wrong)]
        parts += ["This one does not:", _indented(entry.right)]
        if entry.args:
            parts += ["Both are called as:", _indented(f"kernel({', '.join(entry.args)})")]
    return "\n\n".join(parts)


def _indented(code: str) -> str:
    return textwrap.indent(code.strip("\n"), "    ")
