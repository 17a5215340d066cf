"""Facts about the values that an instruction computes, which say when another instruction gives the same bits."""

from __future__ import annotations

from collections.abc import Iterable

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import Elementwise, Float32Arithmetic, OverwritesDestination
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import BFLOAT16, FLOAT8_E8M0FNU, FLOAT32, TFLOAT32, DType
from nki_compiler.target.forms import Form
from nki_compiler.target.operators import BITWISE

_WIDE_RANGE = (FLOAT32, TFLOAT32, BFLOAT16, FLOAT8_E8M0FNU)
"""The dtypes that hold values near or in float32's subnormal range. Every other nonzero value is at least 2**-24."""
_LEAST_SAFE_CONSTANT = 2.0**-100


def is_bitwise(form: Form) -> bool:
    return not BITWISE.isdisjoint(form.options.get(name) for name in ("op", "op0", "op1"))


def computes_in_float32(form: Form, device: Device) -> bool:
    """Whether an instruction widens each input to float32, computes there, and rounds once to the dtype of `dst`.

    The dtypes of its operands then matter only through those two conversions.
    """
    trait = Float32Arithmetic.of(form)
    is_simple = Elementwise.of(form) or nki.TensorReduceOp.matches(form)
    if trait is None or not is_simple or not OverwritesDestination.holds_for(form) or not form.is_static:
        return False
    if trait.when == "converting":
        return len({access.dtype for access in form.accesses}) > 1 or form["dst"].dtype is FLOAT32
    return trait.when == "always" or not (
        is_bitwise(form) or (engine_for(form, device) == "gpsimd" and form.is_all_int32)
    )


def widens_exactly(source: DType, target: DType) -> bool:
    """Whether a conversion is the one that a float32 instruction would apply to its input anyway."""
    return target is FLOAT32 and source.size < 4 and source.kind != "packed"


def cannot_underflow(form: Form) -> bool:
    """Whether the first stage of a `tensor_scalar`, a sum or a product, never gives a subnormal value.

    The Scalar engine flushes such a product to zero and the others keep it, so only then can the stage change engines.
    """
    constant = form.options["operand0"]
    return constant is not None and form["data"].dtype not in _WIDE_RANGE and abs(constant) >= _LEAST_SAFE_CONSTANT


def engines_carrying_sums(forms: Iterable[Form], device: Device) -> set[str]:
    """The engines on which some instruction uses the accumulator as an earlier instruction left it."""
    return {
        engine_for(form, device)
        for form in forms
        if form.options.get("reduce_cmd") == "reduce"
        or (form.options.get("reduce_cmd") == "idle" and "reduce_res" in form.roles)
    }
