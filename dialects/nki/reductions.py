"""Reductions, scans and statistics."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import IN, OUT, REDUCE_RES, SBUF_IN, SBUF_OUT, VEC, accumulator, reduce_cmd
from nki_compiler.dialects.schema import Signature, flag, integers, number, operator


@irdl_op_definition
class TensorReduceOp(ComputeInstruction):
    """Fold the free dims that `axis` lists, by their positions in `data` from 0."""

    name = "nki.tensor_reduce"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "data": IN},
            options={"op": operator(), "axis": integers(), "negate": flag(), "keepdims": flag()},
            engines=("vector",),
        )
    )


@irdl_op_definition
class TensorPartitionReduceOp(ComputeInstruction):
    """Fold the partitions."""

    name = "nki.tensor_partition_reduce"
    traits = traits_def(
        Signature(operands={"dst": SBUF_OUT, "data": SBUF_IN}, options={"op": operator()}, engines=("gpsimd",))
    )


@irdl_op_definition
class TensorScalarReduceOp(ComputeInstruction):
    """`data op0 operand0`, and the fold of each row of that."""

    name = "nki.tensor_scalar_reduce"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "data": IN, "operand0": VEC, "reduce_init": VEC, "reduce_res": REDUCE_RES},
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
        )
    )


@irdl_op_definition
class TensorScalarCumulativeOp(ComputeInstruction):
    """The running fold by `op1` of `src op0 imm0`."""

    name = "nki.tensor_scalar_cumulative"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "src": IN, "imm0": VEC, "imm1": VEC},
            options={
                "op0": operator(),
                "op1": operator(),
                "imm0": number(None),
                "imm1": number(None),
                "reduce_cmd": reduce_cmd("reset_reduce"),
            },
            engines=("vector",),
            state=accumulator,
        )
    )


@irdl_op_definition
class TensorTensorScanOp(ComputeInstruction):
    """`s = (data0[i] op0 s) op1 data1[i]` along each row."""

    name = "nki.tensor_tensor_scan"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "data0": IN, "data1": IN, "initial": VEC},
            options={"initial": number(), "op0": operator(), "op1": operator(), "reverse0": flag(), "reverse1": flag()},
            engines=("vector",),
        )
    )


@irdl_op_definition
class BnStatsOp(ComputeInstruction):
    """Count, mean and count times variance of the even and of the odd positions."""

    name = "nki.bn_stats"
    traits = traits_def(Signature(operands={"dst": OUT, "data": IN}, engines=("vector",)))


@irdl_op_definition
class BnAggrOp(ComputeInstruction):
    """Merge the triples of `bn_stats` into a mean and a variance."""

    name = "nki.bn_aggr"
    traits = traits_def(Signature(operands={"dst": OUT, "data": IN}, engines=("vector",)))
