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
    """Reduce `data` with `op`, such as `nl.add` or `nl.maximum`, over the dims in `axis`.

    `axis` must name the last free dims. To reduce over partitions, use `tensor_partition_reduce`. `negate` negates the
    result of an arithmetic reduction.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits, and only integers for a bitwise operator. The arithmetic is in
      float32.
    """
    axis = normalize_axes(require_tensor(data, "tensor_reduce: data"), axis)
    return emit(TensorReduceOp, name, dst=dst, data=data, op=op, axis=axis, negate=negate, keepdims=keepdims)


def tensor_partition_reduce(dst: NkiTensor, op: Operator, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Reduce `data` of shape (P, F) over its partitions, into `dst` of shape (1, F).

    `op` is `nl.add`, `nl.average`, `nl.maximum`, `nl.bitwise_and`, `nl.bitwise_or` or `nl.bitwise_xor`.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits, and only integers for a bitwise operator.
    """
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
    """Compute `dst = data op0 operand0`, and reduce each row of the result into `reduce_res`.

    `operand0` is a constant or a (P, 1) tile. `reduce_op` is `nl.add`, `nl.multiply`, `nl.maximum` or `nl.minimum`.
    `reduce_cmd` starts a new reduction (`reset_reduce`), continues the last one (`reduce`) or starts from `reduce_init`
    (`load_reduce`). `reverse0` must be False.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. `operand0` and `reduce_init` tiles are float32. The arithmetic is in
      float32.
    """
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
    """Compute a running reduction along each row: `dst[i] = s = (src[i] op0 imm0) op1 s`.

    `op1` is `nl.add`, `nl.subtract`, `nl.multiply`, `nl.maximum` or `nl.minimum`. `reduce_cmd` resets `s`
    (`reset_reduce`), keeps it from the last instruction (`reduce`) or starts it at `imm1` (`load_reduce`). `imm0` and
    `imm1` are each a constant or a (P, 1) tile.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits, except int32 and uint32. `imm0` and `imm1` tiles are float32. The
      arithmetic is in float32.
    """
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
    """Compute a recurrence along each row: `dst[i] = s = (data0[i] op0 s) op1 data1[i]`.

    `s` starts at `initial`, which is a constant or a (P, 1) tile. Both operators are binary and arithmetic. `reverse0`
    and `reverse1` swap an operator's operands.

    - Engines: Vector.
    - Memories: SBUF or PSUM. At most one of `data0` and `data1` is in PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32.
    """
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
    """Compute partial statistics of each row of `data`, which `bn_aggr` turns into a mean and a variance.

    `data` has at most 512 elements per partition. `dst` has 6: the count, the mean and the count times the variance of
    the even positions, then the same of the odd positions.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32.
    """
    return emit(BnStatsOp, name, dst=dst, data=data)


def bn_aggr(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Combine the results of one or more `bn_stats` into the mean and the variance of each row.

    `data` holds the triples of `bn_stats` side by side, and `dst` has 2 elements per partition.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32.
    """
    return emit(BnAggrOp, name, dst=dst, data=data)


def normalize_axes(tensor: NkiTensor, axis: int | Sequence[int]) -> tuple[int, ...]:
    """Return the axes sorted and counted from 0. An axis out of range is kept for the verifier to report."""
    return tuple(sorted(dim + tensor.ndim if -tensor.ndim <= dim < 0 else dim for dim in as_ints(axis, "axis")))
