"""How the checker names an instruction and reports a fault."""

from collections.abc import Iterable

from nki_compiler.diagnostics import Diagnostic, diagnose
from nki_compiler.dialects.trn import Instruction


class Unprovable(Exception):
    """A fault after which the rest of a core cannot be judged."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic.message)
        self.diagnostic = diagnostic


def named(op: Instruction) -> str:
    order = op.get("order")
    return f"{op.form.kind} on {op.form.engine}" + ("" if order is None else f" (order {order})")


def finding(code: str, op: Instruction, predicate: str, notes: Iterable[str] = ()) -> Diagnostic:
    """A diagnostic at an instruction, whose message has that instruction as its subject."""
    return diagnose(code, op.site, f"{named(op)} {predicate}", notes=notes)
