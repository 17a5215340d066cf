"""Instructions that apply an activation function, and may reduce each row of the result."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.accumulators import epilogue
from nki_compiler.backends.semantics.functions import activation_function
from nki_compiler.backends.semantics.operands import Builder, Function, Reader, reader
from nki_compiler.backends.semantics.operators import Operator, fused_multiply_add, scalar_engine_product, stage
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.dialects import nki
from nki_compiler.target.forms import Form

_FLAT_AT_ZERO = frozenset({"exp", "sigmoid", "softplus", "square"})
"""Functions that give the same for a subnormal as for zero, so that their argument need not be flushed."""


def _multiplier(form: Form) -> Operator:
    is_flushed = form.engine == "scalar" and form.options["op"] not in _FLAT_AT_ZERO
    return scalar_engine_product if is_flushed else np.multiply


def _scaled_and_biased(form: Form) -> Reader:
    data, scale, bias = (reader(form, role) for role in ("data", "scale", "bias"))
    scaled = "scale" in form.roles or form.options["scale"] != 1
    if "bias" not in form.roles and form.options["bias"] is None:
        multiply = _multiplier(form)
        return (lambda views: multiply(data(views), scale(views))) if scaled else data
    if not scaled:
        return lambda views: data(views) + bias(views)
    return lambda views: fused_multiply_add(data(views), scale(views), bias(views))


def _two_stages(form: Form) -> Reader:
    options = form.options
    data, imm0, imm1 = (reader(form, role) for role in ("data", "imm0", "imm1"))
    if options["op0"] == "multiply" and options["op1"] in ("add", "subtract"):
        subtracts = options["op1"] == "subtract"
        sign0 = np.float32(-1 if subtracts and options["reverse1"] else 1)
        sign1 = np.float32(-1 if subtracts and not options["reverse1"] else 1)
        return lambda views: fused_multiply_add(data(views), sign0 * imm0(views), sign1 * imm1(views))
    first, second = stage(options["op0"], options["reverse0"]), stage(options["op1"], options["reverse1"])
    if options["op0"] == "multiply":
        first = _multiplier(form)
    return lambda views: second(first(data(views), imm0(views)), imm1(views))


def argument_of(form: Form) -> Reader:
    """A reader of the (P, F) values that an activation's function is applied to. A multiply and add round once."""
    return _two_stages(form) if nki.Activate2Op.matches(form) else _scaled_and_biased(form)


def activation(form: Form) -> Function:
    argument, finish = argument_of(form), epilogue(form)
    if form.options["op"] != "prelu":
        function = activation_function(form.options["op"])
        return lambda state, *views: finish(state, views, function(argument(views)))
    slope = reader(form, "relu_param") if "relu_param" in form.options else lambda views: np.zeros((), np.float32)

    def prelu(state: CoreState, *views: Array) -> None:
        x = argument(views)
        finish(state, views, np.where(x < 0, x * slope(views), x))

    return prelu


def exponential(form: Form) -> Function:
    src, max_value = reader(form, "src"), reader(form, "max_value")
    exp, finish = activation_function("exp"), epilogue(form)
    return lambda state, *views: finish(state, views, exp(src(views) - max_value(views)))


SEMANTICS: dict[str, Builder] = {
    "activation": activation,
    "activation_reduce": activation,
    "activate2": activation,
    "exponential": exponential,
}
