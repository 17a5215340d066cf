"""Reductions, scans and statistics."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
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
from nki_compiler.dialects.schema import Signature, flag, integers, number, operator
from nki_compiler.dialects.traits import Float32Arithmetic, Mnemonics, OverwritesDestination, PartitionRelocatable
from nki_compiler.target.dtypes import (
    INT32,
    UINT32,
)

_NO_INT32 = numbers_except(INT32, UINT32)


@irdl_op_definition
class TensorReduceOp(ComputeInstruction):
    """Reduce the free dims that `axis` lists. They are numbered as dims of `data`, from 0."""

    name = "nki.tensor_reduce"
    traits = traits_def(
        Signature(
            operands={"dst": writes(5, indirect=True, paired=False), "data": reads(5, indirect=True)},
            options={"op": operator(), "axis": integers(), "negate": flag(), "keepdims": flag()},
            engines=("vector",),
        ),
        Mnemonics("TENSOR_REDUCE"),
        OverwritesDestination(),
        PartitionRelocatable(),
        Float32Arithmetic("on the float path"),
    )


@irdl_op_definition
class TensorPartitionReduceOp(ComputeInstruction):
    """Reduce across the partitions."""

    name = "nki.tensor_partition_reduce"
    traits = traits_def(
        Signature(
            operands={"dst": writes(5, None, SBUF, paired=False), "data": reads(5, None, SBUF)},
            crosses_partitions=True,
            options={"op": operator()},
            engines=("gpsimd",),
        ),
        Mnemonics("CROSS_LANE_REDUCE"),
        Float32Arithmetic("on the float path"),
    )


@irdl_op_definition
class TensorScalarReduceOp(ComputeInstruction):
    """`data op0 operand0`, and the reduction of each row of that result."""

    name = "nki.tensor_scalar_reduce"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, indirect=True),
                "data": reads(4, indirect=True),
                "operand0": FP32_VEC,
                "reduce_init": FP32_VEC,
                "reduce_res": REDUCE_RES,
            },
            options={
                "op0": operator(),
                "operand0": number(None),
                "reduce_op": operator(),
                "reverse0": flag(),
                "reduce_cmd": reduce_cmd("reset_reduce"),
                "reduce_init": number(None),
                "reduce_res_negate": flag(),
            },
            engines=("vector",),
            state=accumulator,
        ),
        Mnemonics("TENSOR_SCALAR_CACHE_REDUCE"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class TensorScalarCumulativeOp(ComputeInstruction):
    """The scan with `op1` of `src op0 imm0`, along each row."""

    name = "nki.tensor_scalar_cumulative"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, _NO_INT32, indirect=True),
                "src": reads(4, _NO_INT32, indirect=True),
                "imm0": FP32_VEC,
                "imm1": FP32_VEC,
            },
            options={
                "op0": operator(),
                "op1": operator(),
                "imm0": number(None),
                "imm1": number(None),
                "reduce_cmd": reduce_cmd("reset_reduce"),
            },
            engines=("vector",),
            state=accumulator,
        ),
        Mnemonics("TENSOR_SCALAR_CACHE_CUMULATIVE"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class TensorTensorScanOp(ComputeInstruction):
    """`s = (data0[i] op0 s) op1 data1[i]` along each row."""

    name = "nki.tensor_tensor_scan"
    traits = traits_def(
        Signature(
            operands={"dst": writes(3), "data0": reads(3), "data1": reads(3), "initial": VEC},
            options={"initial": number(), "op0": operator(), "op1": operator(), "reverse0": flag(), "reverse1": flag()},
            engines=("vector",),
        ),
        Mnemonics("TENSOR_TENSOR_SCAN"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class BnStatsOp(ComputeInstruction):
    """Count, mean and count times variance of the even and of the odd positions."""

    name = "nki.bn_stats"
    traits = traits_def(
        Signature(operands={"dst": writes(3, paired=False), "data": reads(5)}, engines=("vector",)),
        Mnemonics("BATCH_NORM_STATS2"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class BnAggrOp(ComputeInstruction):
    """Merge the triples of `bn_stats` into a mean and a variance."""

    name = "nki.bn_aggr"
    traits = traits_def(
        Signature(operands={"dst": writes(3, paired=False), "data": reads(5)}, engines=("vector",)),
        Mnemonics("BATCH_NORM_AGGREGATE"),
        Float32Arithmetic(),
    )
