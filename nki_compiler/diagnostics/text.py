"""Diagnostics as text for people."""

from nki_compiler.diagnostics.diagnostic import Diagnostic


def render_text(diagnostic: Diagnostic) -> str:
    """The diagnostic as plain text, without a final newline."""
    lines = [
        f"{diagnostic.severity}[{diagnostic.code}]: {diagnostic.message}",
        f"  --> {diagnostic.file}:{diagnostic.line}:{diagnostic.column}",
        *(f"note: {note}" for note in diagnostic.notes),
        f"help: {diagnostic.help}",
    ]
    return "\n".join(lines)
