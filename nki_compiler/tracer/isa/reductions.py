"""Reductions, scans and statistics."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import (
    BnAggrOp,
    BnStatsOp,
    TensorPartitionReduceOp,
    TensorReduceOp,
    TensorScalarCumulativeOp,
    TensorScalarReduceOp,
    TensorTensorScanOp,
)
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums
from nki_compiler.tracer.values.integers import as_ints
from nki_compiler.tracer.values.opcodes import Operator
from nki_compiler.tracer.views.view import require_tensor


def tensor_reduce(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    axis: int | Sequence[int],
    negate: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> NkiInstruction:
    """Fold the last free dims of `data`, which `axis` names."""
    axis = normalize_axes(require_tensor(data, "tensor_reduce: data"), axis)
    return emit(TensorReduceOp, name, dst=dst, data=data, op=op, axis=axis, negate=negate, keepdims=keepdims)


def tensor_partition_reduce(dst: NkiTensor, op: Operator, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Fold the partitions of `data` into one."""
    return emit(TensorPartitionReduceOp, name, dst=dst, data=data, op=op)


def tensor_scalar_reduce(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: NkiTensor | float,
    reduce_op: Operator,
    reduce_res: NkiTensor | None = None,
    reverse0: bool = False,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    reduce_init: NkiTensor | float | None = None,
    reduce_res_negate: bool = False,
    name: str | None = None,
) -> NkiInstruction:
    """`dst = data op0 operand0`, and the fold of each row of that into `reduce_res`."""
    return emit(
        TensorScalarReduceOp,
        name,
        dst=dst,
        data=data,
        operand0=operand0,
        reduce_init=reduce_init,
        reduce_res=reduce_res,
        op0=op0,
        reduce_op=reduce_op,
        reverse0=reverse0,
        reduce_cmd=reduce_cmd,
        reduce_res_negate=reduce_res_negate,
    )


def tensor_scalar_cumulative(
    dst: NkiTensor,
    src: NkiTensor,
    op0: Operator,
    op1: Operator,
    imm0: NkiTensor | float,
    imm1: NkiTensor | float | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    name: str | None = None,
) -> NkiInstruction:
    """The running fold by `op1` of `src op0 imm0` along each row. `load_reduce` starts it at `imm1`."""
    return emit(
        TensorScalarCumulativeOp, name, dst=dst, src=src, imm0=imm0, imm1=imm1, op0=op0, op1=op1, reduce_cmd=reduce_cmd
    )


def tensor_tensor_scan(
    dst: NkiTensor,
    data0: NkiTensor,
    data1: NkiTensor,
    initial: NkiTensor | float,
    op0: Operator,
    op1: Operator,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> NkiInstruction:
    """`dst[i] = s = (data0[i] op0 s) op1 data1[i]` along each row, from `s = initial`."""
    return emit(
        TensorTensorScanOp,
        name,
        dst=dst,
        data0=data0,
        data1=data1,
        initial=initial,
        op0=op0,
        op1=op1,
        reverse0=reverse0,
        reverse1=reverse1,
    )


def bn_stats(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The count, mean and count times variance of each row's even positions, then of its odd ones."""
    return emit(BnStatsOp, name, dst=dst, data=data)


def bn_aggr(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Merge the triples of `bn_stats` into one mean and one variance a row."""
    return emit(BnAggrOp, name, dst=dst, data=data)


def normalize_axes(tensor: NkiTensor, axis: int | Sequence[int]) -> tuple[int, ...]:
    """Return the axes sorted and counted from 0. An axis out of range is kept for the verifier to report."""
    return tuple(sorted(dim + tensor.ndim if -tensor.ndim <= dim < 0 else dim for dim in as_ints(axis, "axis")))
