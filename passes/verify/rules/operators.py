"""Rules for the operators that an instruction is given."""

from collections.abc import Collection

from nki_compiler.passes.verify.messages import listed
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings
from nki_compiler.target.devices import Ability
from nki_compiler.target.operators import BITWISE, COMPOSITE, MAGNITUDE, NO_INSTRUCTION, SCALAR_ACTIVATIONS, UNARY

TAKES_NO_OPERAND = UNARY | {"invert", "bypass"}
_REMAINDER = "compute `x - y * floor(x * r)`, where `r` comes from `nisa.reciprocal` of `y`"


def operator(call: Call, name: str, allowed: Collection[str], what: str = "") -> Findings:
    """The option `name` is unset, or one of `allowed`. `what` names a set that is too long to list."""
    value = call.option(name)
    if value in NO_INSTRUCTION:
        yield Finding("no-division", f"no engine has `nl.{value}`", None if value == "divide" else _REMAINDER)
    elif value is not None and value not in allowed:
        help = None
        if value in COMPOSITE:
            help = f"`nl.{value}` takes several instructions: call it as a function, `nl.{value}(tile)`"
        elif value in SCALAR_ACTIVATIONS and call.is_compute:
            help = f"use `nisa.activation` with `op=nl.{value}`"
        wanted = what or listed(f"nl.{choice}" for choice in sorted(allowed))
        yield Finding("operator-unsupported", f"`{name}` must be {wanted}, not nl.{value}", help)
    elif value in MAGNITUDE:
        yield from call.needs(Ability.MAGNITUDE_OPERATORS)


def stage(call: Call, name: str, operand: str) -> Findings:
    """A stage `x op operand` has an operand exactly if its operator takes two."""
    value = call.option(name)
    if value is None and call.has(operand):
        yield Finding("option-value", f"`{operand}` is given, but `{name}` is not")
    elif value in TAKES_NO_OPERAND and (call.get(operand) or call.option(operand)) and value != "bypass":
        yield Finding("option-value", f"nl.{value} takes no operand, so `{operand}` must be None or 0")
    elif value is not None and value not in TAKES_NO_OPERAND and not call.has(operand):
        yield Finding("option-value", f"nl.{value} needs `{operand}`, a constant or one value a partition")


def bit_operands(call: Call, name: str) -> Findings:
    """A bit operator sees bit patterns, so every tile must hold integers."""
    if call.option(name) in BITWISE:
        for tile in call.tiles:
            if not tile.dtype.is_integer:
                yield Finding(
                    "operand-dtype",
                    f"{tile} is {tile.dtype}, but nl.{call.option(name)} takes only integers",
                    "to work on the bits of floats, pass `tile.view(nl.uint32)` or the like",
                )
