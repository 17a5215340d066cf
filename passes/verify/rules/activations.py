"""Rules of the activation instructions."""

from itertools import pairwise

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operators import operator, stage_operand
from nki_compiler.target.devices import Ability
from nki_compiler.target.operators import GPSIMD_ACTIVATIONS, MAGNITUDE, SCALAR_ACTIVATIONS

_STAGE_OPERATORS = ("multiply", "add", "subtract", "bypass")


def _activation_function(call: Call) -> Findings:
    yield from operator(call, "op", SCALAR_ACTIVATIONS | GPSIMD_ACTIVATIONS, "an activation, such as nl.exp or nl.copy")


def _engine_and_command(call: Call) -> Findings:
    yield from call.expect_one_of("reduce_cmd", ("idle", "reset", "reduce", "reset_reduce"))
    if call.form.engine == "unknown":
        yield Finding("option-value", "`engine` must be scalar or gpsimd, not unknown", "leave `engine` out")


def activation_reduce(call: Call) -> Findings:
    yield from _activation_function(call)
    yield from operator(call, "reduce_op", ("add",))
    if call.option("op") == "reciprocal" and call.has("bias"):
        yield from call.expect_ability(Ability.RECIPROCAL_BIAS, "add the bias with `nisa.tensor_scalar` first")
    elif call.option("op") == "copy":
        if call.get("bias"):
            instead = "scale and add with `nisa.tensor_scalar`, or pass a constant as `bias`"
            yield from call.expect_ability(Ability.COPY_BIAS_TILE, instead)
    elif call.option("bias") is not None:
        yield from call.expect_ability(Ability.CONSTANT_BIAS, "pass a (P, 1) tile that `nisa.memset` filled")


def activation(call: Call) -> Findings:
    yield from activation_reduce(call)
    yield from _engine_and_command(call)


def activate2(call: Call) -> Findings:
    yield from _activation_function(call)
    yield from _engine_and_command(call)
    yield from operator(call, "reduce_op", {"add", "maximum", "minimum"} | MAGNITUDE)
    yield from operator(call, "op0", _STAGE_OPERATORS)
    yield from operator(call, "op1", _STAGE_OPERATORS[1:] if call.option("op0") == "multiply" else ("bypass",))
    for number in "01":
        yield from stage_operand(call, f"op{number}", f"imm{number}")
        if call.option(f"reverse{number}") and call.option(f"op{number}") == "bypass":
            yield Finding("option-value", f"`reverse{number}` is set, but `op{number}` is nl.bypass")
    for first, second in pairwise(filter(None, map(call.get, ("imm0", "imm1", "relu_param")))):
        if first.dtype is not second.dtype:
            message = f"{first} is {first.dtype} and {second} is {second.dtype}, but their dtypes must be equal"
            yield Finding("operand-dtype", message)


def exponential(call: Call) -> Findings:
    command = call.option("reduce_cmd")
    yield from call.expect_one_of("reduce_cmd", ("idle", "reduce", "reset_reduce", "load_reduce"))
    if command != "load_reduce" and (call.get("reduce_init") or call.option("reduce_init")):
        yield Finding("option-value", f"`reduce_init` is given, but `reduce_cmd` is {command}, not load_reduce")


RULES: RuleTable = {
    nki.ActivationOp: activation,
    nki.ActivationReduceOp: activation_reduce,
    nki.Activate2Op: activate2,
    nki.ExponentialOp: exponential,
}
