"""Instructions that choose between two values, element by element."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    BITS,
    FLOAT_REDUCE_RES,
    FLOATS,
    FP32_VEC,
    REDUCE_RES,
    SBUF,
    VEC,
    accumulator,
    numbers_except,
    reads,
    reduce_cmd,
    writes,
)
from nki_compiler.dialects.schema import Signature, flag, integer, number, operator, rows
from nki_compiler.dialects.traits import Elementwise, Float32Arithmetic, MaskedWrite, Mnemonics
from nki_compiler.target.dtypes import (
    BOOL,
    INT8,
    INT16,
    INT32,
    TFLOAT32,
    UINT8,
    UINT16,
    UINT32,
)

FP32_MIN = -3.4028235e38


@irdl_op_definition
class AffineSelectOp(ComputeInstruction):
    """Keep the elements at which an affine function of the position compares true with 0."""

    name = "nki.affine_select"
    traits = traits_def(
        Signature(
            operands={"dst": writes(3, None, SBUF), "on_true_tile": reads(3, None, SBUF)},
            options={
                "pattern": rows(2),
                "channel_multiplier": integer(),
                "on_false_value": number(),
                "cmp_op": operator("equal"),
                "offset": integer(0),
            },
            engines=("gpsimd",),
        ),
        Mnemonics("MOVE", "TENSOR_SCALAR_AFFINE_SELECT"),
        Float32Arithmetic("converting"),
    )


@irdl_op_definition
class RangeSelectOp(ComputeInstruction):
    """Keep the elements whose position lies between two bounds of their row."""

    name = "nki.range_select"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(3),
                "on_true_tile": reads(3, FLOATS),
                "bound0": FP32_VEC,
                "bound1": FP32_VEC,
                "reduce_res": REDUCE_RES,
            },
            options={
                "comp_op0": operator(),
                "comp_op1": operator(),
                "reduce_cmd": reduce_cmd("reset_reduce"),
                "reduce_op": operator("maximum"),
                "range_start": integer(0),
                "on_false_value": number(FP32_MIN),
            },
            engines=("vector",),
            since=3,
            state=accumulator,
        ),
        Mnemonics("RANGE_SELECT"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class SelectReduceOp(ComputeInstruction):
    """`where(predicate, on_true, on_false)`"""

    name = "nki.select_reduce"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(3),
                "predicate": reads(3, (UINT8, INT8, UINT16, INT16, BOOL)),
                "on_true": reads(3, numbers_except(TFLOAT32, INT32, UINT32)),
                "on_false": VEC,
                "reduce_res": FLOAT_REDUCE_RES,
            },
            options={
                "on_false": number(),
                "reduce_cmd": reduce_cmd("idle"),
                "reduce_op": operator("maximum"),
                "reverse_pred": flag(),
            },
            engines=("vector",),
            state=accumulator,
        ),
        Mnemonics("SELECT_REDUCE"),
        Elementwise(),
        Float32Arithmetic(),
    )


@irdl_op_definition
class TensorCopyPredicatedOp(ComputeInstruction):
    """Write where the predicate is not zero, and leave the rest of `dst`.

    `is_where` marks the instruction that implements `nl.where`. It changes no result, and only the sanitizer reads it.
    """

    name = "nki.tensor_copy_predicated"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, BITS, indirect=True),
                "src": reads(4, BITS),
                "predicate": reads(4, (UINT8, UINT16, UINT32, BOOL), indirect=True),
            },
            options={"src": number(), "reverse_pred": flag(), "is_where": flag()},
            engines=("vector",),
        ),
        Mnemonics("COPY_PREDICATED", special=lambda form: None if "src" in form.roles else ("COPY_PREDICATED_SCALAR",)),
        Elementwise(),
        MaskedWrite(),
    )
