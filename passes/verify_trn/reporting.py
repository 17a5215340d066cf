"""Builds the diagnostics of `verify-trn`."""

from collections.abc import Iterable

from nki_compiler.diagnostics import Diagnostic, diagnose
from nki_compiler.dialects.trn import Instruction


class FatalViolation(Exception):
    """An error that prevents the remaining checks of a core, such as a deadlock."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic.message)
        self.diagnostic = diagnostic


def describe(op: Instruction) -> str:
    """The text that identifies an instruction in a message, such as `memset on vector (order 3)`."""
    order = op.get("order")
    return f"{op.form.kind} on {op.form.engine}" + ("" if order is None else f" (order {order})")


def violation(code: str, op: Instruction, predicate: str, notes: Iterable[str] = ()) -> Diagnostic:
    """A diagnostic at an instruction. The message is the instruction's description followed by `predicate`."""
    return diagnose(code, op.site, f"{describe(op)} {predicate}", notes=notes)
