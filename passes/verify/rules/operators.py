"""Rules of the options that name an operator, such as `op` and `reduce_op`."""

from collections.abc import Collection

from nki_compiler.passes.verify.messages import listed
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings
from nki_compiler.target.devices import Ability
from nki_compiler.target.operators import BITWISE, COMPOSITE, MAGNITUDE, NO_INSTRUCTION, SCALAR_ACTIVATIONS, UNARY

_UNARY_OPERATORS = UNARY | {"invert", "bypass"}
_REMAINDER_HELP = "compute `x - y * floor(x * r)`, where `r` comes from `nisa.reciprocal` of `y`"
_POWER_HELP = "fill a tile with the constant, by `nl.full`, and pass both tiles to `nisa.tensor_tensor` or `nl.power`"


def operator(call: Call, name: str, allowed: Collection[str], what: str = "") -> Findings:
    """Check that the option `name` is unset or one of `allowed`. `what` describes a set that is too long to list."""
    value = call.option(name)
    if value in NO_INSTRUCTION:
        yield Finding("no-division", f"no engine has `nl.{value}`", None if value == "divide" else _REMAINDER_HELP)
    elif value is not None and value not in allowed:
        help = None
        if value in COMPOSITE:
            help = f"`nl.{value}` takes several instructions: call it as a function, `nl.{value}(tile)`"
        elif value in SCALAR_ACTIVATIONS - {"prelu"} and call.is_compute:
            help = f"use `nisa.activation` with `op=nl.{value}`"
        wanted = what or listed(f"nl.{choice}" for choice in sorted(allowed))
        yield Finding("operator-unsupported", f"`{name}` must be {wanted}, not nl.{value}", help)
    elif value in MAGNITUDE:
        yield from call.expect_ability(Ability.MAGNITUDE_OPERATORS)


def stage_operand(call: Call, name: str, role: str) -> Findings:
    """Check a stage of a tensor-scalar instruction: the operator in the option `name`, and its operand `role`."""
    value = call.option(name)
    if value in ("square", "relu"):
        yield from call.expect_ability(Ability.UNARY_OPERATORS, f"use `nisa.activation` with `op=nl.{value}`")
    elif value == "power" and call.option(role) is not None:
        message = f"`{role}` is the constant {call.option(role)}, but nl.power takes only two tiles"
        yield Finding("operator-unsupported", message, _POWER_HELP)
    if value is None and call.has(role):
        yield Finding("option-value", f"`{role}` is given, but `{name}` is not")
    elif value in _UNARY_OPERATORS and (call.get(role) or call.option(role)) and value != "bypass":
        yield Finding("option-value", f"nl.{value} takes no operand, so `{role}` must be None or 0")
    elif value is not None and value not in _UNARY_OPERATORS and not call.has(role):
        yield Finding("option-value", f"nl.{value} needs `{role}`, a constant or one value a partition")


def bitwise_operands(call: Call, name: str) -> Findings:
    """Check that all operands are integers if the option `name` is a bitwise operator."""
    if call.option(name) in BITWISE:
        for operand in call.operands:
            if not operand.dtype.is_integer:
                yield Finding(
                    "operand-dtype",
                    f"{operand} is {operand.dtype}, but nl.{call.option(name)} takes only integers",
                    "to work on the bits of floats, pass `tile.view(nl.uint32)` or the like",
                )
