"""Functions that an engine approximates, with an optional reduction of each row."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    FLOAT_REDUCE_RES,
    FP32_VEC,
    REDUCE_RES,
    VEC,
    accumulator,
    numbers_except,
    reads,
    reduce_cmd,
    writes,
)
from nki_compiler.dialects.schema import Operand, Signature, engine, flag, number, operator
from nki_compiler.dialects.traits import (
    Activation,
    Elementwise,
    Float32Arithmetic,
    Mnemonics,
    OverwritesDestination,
    PartitionRelocatable,
)
from nki_compiler.target.dtypes import (
    TFLOAT32,
    UINT32,
)

_BIAS = Operand(vector=True, dtypes=numbers_except(TFLOAT32))


@irdl_op_definition
class ActivationOp(ComputeInstruction):
    """`op(data * scale + bias)`"""

    name = "nki.activation"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, indirect=True),
                "data": reads(4, indirect=True),
                "bias": _BIAS,
                "scale": FP32_VEC,
                "reduce_res": REDUCE_RES,
            },
            register_patterns=True,
            options={
                "op": operator(),
                "bias": number(None),
                "scale": number(1.0),
                "reduce_op": operator(None),
                "reduce_cmd": reduce_cmd("idle"),
                "engine": engine("scalar"),
            },
            engines=("scalar", "gpsimd"),
            state=accumulator,
        ),
        Mnemonics("ACTIVATE"),
        Activation(),
        Elementwise(),
        OverwritesDestination(),
        PartitionRelocatable(),
        Float32Arithmetic(),
    )


@irdl_op_definition
class ActivationReduceOp(ComputeInstruction):
    """An activation that resets the accumulator and reduces into it."""

    name = "nki.activation_reduce"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, indirect=True),
                "data": reads(4, indirect=True),
                "bias": _BIAS,
                "scale": FP32_VEC,
                "reduce_res": REDUCE_RES,
            },
            options={"op": operator(), "bias": number(None), "scale": number(1.0), "reduce_op": operator(None)},
            engines=("scalar",),
            state=accumulator,
        ),
        Mnemonics("ACTIVATE"),
        Activation(),
        Float32Arithmetic(),
    )


@irdl_op_definition
class Activate2Op(ComputeInstruction):
    """`op((data op0 imm0) op1 imm1)`"""

    name = "nki.activate2"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(3, indirect=True),
                "data": reads(3, indirect=True),
                "imm0": VEC,
                "imm1": VEC,
                "relu_param": VEC,
                "reduce_res": REDUCE_RES,
            },
            options={
                "op": operator(),
                "imm0": number(None),
                "imm1": number(None),
                "op0": operator(),
                "op1": operator(),
                "relu_param": number(0.0),
                "reverse0": flag(),
                "reverse1": flag(),
                "reduce_op": operator(None),
                "reduce_cmd": reduce_cmd("idle"),
                "engine": engine("scalar"),
            },
            engines=("scalar", "gpsimd"),
            since=4,
            state=accumulator,
        ),
        Mnemonics("ACTIVATE2"),
        Activation(),
        Elementwise(),
        Float32Arithmetic(),
    )


@irdl_op_definition
class ExponentialOp(ComputeInstruction):
    """`exp(src - max_value)` on the Vector engine."""

    name = "nki.exponential"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, numbers_except(UINT32), indirect=True),
                "src": reads(4, numbers_except(TFLOAT32), indirect=True),
                "max_value": FP32_VEC,
                "reduce_init": FP32_VEC,
                "reduce_res": FLOAT_REDUCE_RES,
            },
            options={"max_value": number(0.0), "reduce_cmd": reduce_cmd("idle"), "reduce_init": number(0.0)},
            engines=("vector",),
            since=4,
            state=accumulator,
        ),
        Mnemonics("EXPONENTIAL"),
        Elementwise(),
        Float32Arithmetic(),
    )
