"""Copies, fills and element-wise arithmetic."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    BITS,
    REDUCE_RES,
    SBUF,
    VEC,
    accumulator,
    reads,
    reduce_cmd,
    writes,
)
from nki_compiler.dialects.schema import Signature, flag, integer, number, operator, rows
from nki_compiler.dialects.traits import (
    Elementwise,
    Float32Arithmetic,
    Mnemonics,
    OverwritesDestination,
    PartitionRelocatable,
)


@irdl_op_definition
class TensorCopyOp(ComputeInstruction):
    """Copy `src` to `dst`. If their dtypes differ, convert through float32."""

    name = "nki.tensor_copy"
    traits = traits_def(
        Signature(
            operands={"dst": writes(5, BITS, indirect=True), "src": reads(5, BITS, indirect=True)},
            engines=("vector", "scalar", "gpsimd"),
        ),
        Mnemonics("COPY", special=lambda form: ("CAST",) if form["dst"].dtype is not form["src"].dtype else None),
        Elementwise(),
        OverwritesDestination(),
        PartitionRelocatable(),
        Float32Arithmetic("converting"),
    )


@irdl_op_definition
class MemsetOp(ComputeInstruction):
    """Fill with a constant."""

    name = "nki.memset"
    traits = traits_def(
        Signature(operands={"dst": writes(5, BITS)}, options={"value": number()}, engines=("vector", "gpsimd")),
        Mnemonics("MEMSET"),
        Elementwise(),
        OverwritesDestination(),
        PartitionRelocatable(),
    )


@irdl_op_definition
class TensorTensorOp(ComputeInstruction):
    """`data1 op data2`"""

    name = "nki.tensor_tensor"
    traits = traits_def(
        Signature(
            operands={"dst": writes(4, indirect=True), "data1": reads(4, indirect=True), "data2": reads(4)},
            register_patterns=True,
            options={"op": operator()},
            engines=("vector", "gpsimd"),
        ),
        Mnemonics("TENSOR_TENSOR"),
        Elementwise(),
        OverwritesDestination(),
        Float32Arithmetic("on the float path"),
    )


@irdl_op_definition
class TensorScalarOp(ComputeInstruction):
    """`(data op0 operand0) op1 operand1`, with one operand value a partition."""

    name = "nki.tensor_scalar"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, indirect=True),
                "data": reads(4, indirect=True),
                "operand0": VEC,
                "operand1": VEC,
            },
            register_patterns=True,
            options={
                "op0": operator(),
                "operand0": number(None),
                "reverse0": flag(),
                "op1": operator(None),
                "operand1": number(None),
                "reverse1": flag(),
            },
            engines=("vector", "scalar", "gpsimd"),
        ),
        Mnemonics("TENSOR_SCALAR", special=lambda form: ("ACTIVATE",) if form.engine == "scalar" else None),
        Elementwise(),
        OverwritesDestination(),
        PartitionRelocatable(),
        Float32Arithmetic("on the float path"),
    )


@irdl_op_definition
class ScalarTensorTensorOp(ComputeInstruction):
    """`(data op0 operand0) op1 operand1`, with a whole tile as `operand1`."""

    name = "nki.scalar_tensor_tensor"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(3),
                "data": reads(3),
                "operand0": VEC,
                "operand1": reads(3),
                "reduce_res": REDUCE_RES,
            },
            options={
                "op0": operator(),
                "operand0": number(None),
                "op1": operator(),
                "reverse0": flag(),
                "reverse1": flag(),
                "reduce_cmd": reduce_cmd("reset_reduce"),
                "reduce_op": operator("add"),
            },
            engines=("vector",),
            state=accumulator,
        ),
        Mnemonics("SCALAR_TENSOR_TENSOR"),
        Elementwise(),
        OverwritesDestination(),
        Float32Arithmetic(),
    )


@irdl_op_definition
class ReciprocalOp(ComputeInstruction):
    """`1 / data`"""

    name = "nki.reciprocal"
    traits = traits_def(
        Signature(operands={"dst": writes(5), "data": reads(5)}, engines=("vector",)),
        Mnemonics("RECIPROCAL"),
        Elementwise(),
        OverwritesDestination(),
        Float32Arithmetic(),
    )


@irdl_op_definition
class IotaOp(ComputeInstruction):
    """Fill with an affine function of the position."""

    name = "nki.iota"
    traits = traits_def(
        Signature(
            operands={"dst": writes(5, None, SBUF)},
            options={"pattern": rows(2), "offset": integer(0), "channel_multiplier": integer(0)},
            engines=("gpsimd",),
        ),
        Mnemonics("IOTA"),
        OverwritesDestination(),
    )
