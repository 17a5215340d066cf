"""Copies, fills and element-wise arithmetic."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import (
    IotaOp,
    MemsetOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorCopyOp,
    TensorScalarOp,
    TensorTensorOp,
)
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums, opcodes
from nki_compiler.tracer.values.opcodes import Operator


def tensor_copy(
    dst: NkiTensor,
    src: NkiTensor,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
    *,
    dtype: str | None = None,
) -> NkiInstruction:
    """Copy on chip, through float32 if the dtypes differ. `dtype` is from older releases, and is ignored."""
    return emit(TensorCopyOp, name, dst=dst, src=src, engine=engine)


def memset(
    dst: NkiTensor, value: float, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> NkiInstruction:
    """Fill a tile with a constant."""
    return emit(MemsetOp, name, dst=dst, value=value, engine=engine)


def tensor_tensor(
    dst: NkiTensor,
    data1: NkiTensor,
    data2: NkiTensor,
    op: Operator,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> NkiInstruction:
    """`dst = data1 op data2`, element by element."""
    return emit(TensorTensorOp, name, dst=dst, data1=data1, data2=data2, op=op, engine=engine)


def tensor_scalar(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: NkiTensor | float | None,
    reverse0: bool = False,
    op1: Operator | None = None,
    operand1: NkiTensor | float | None = None,
    reverse1: bool = False,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> NkiInstruction:
    """`dst = (data op0 operand0) op1 operand1`, where an operand is a constant or a (P, 1) tile.

    `reverse0` and `reverse1` swap the sides of their operator.
    """
    return emit(
        TensorScalarOp,
        name,
        dst=dst,
        data=data,
        operand0=operand0,
        operand1=operand1,
        op0=op0,
        reverse0=reverse0,
        op1=op1,
        reverse1=reverse1,
        engine=engine,
    )


def scalar_tensor_tensor(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: NkiTensor | float,
    op1: Operator,
    operand1: NkiTensor,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    reduce_op: Operator = opcodes.ADD,
    reduce_res: NkiTensor | None = None,
    name: str | None = None,
    *,
    dtype: str | None = None,
) -> NkiInstruction:
    """`dst = (data op0 operand0) op1 operand1`, with a whole tile as `operand1`, and each row's sum in `reduce_res`.

    `dtype` is from older releases, and is ignored.
    """
    return emit(
        ScalarTensorTensorOp,
        name,
        dst=dst,
        data=data,
        operand0=operand0,
        operand1=operand1,
        reduce_res=reduce_res,
        op0=op0,
        op1=op1,
        reverse0=reverse0,
        reverse1=reverse1,
        reduce_cmd=reduce_cmd,
        reduce_op=reduce_op,
    )


def reciprocal(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """`dst = 1 / data`, in float32 on the Vector engine."""
    return emit(ReciprocalOp, name, dst=dst, data=data)


def iota(
    dst: NkiTensor,
    pattern: Sequence[Sequence[int]],
    offset: int = 0,
    channel_multiplier: int = 0,
    name: str | None = None,
) -> NkiInstruction:
    """Fill with `offset + partition * channel_multiplier`, plus the steps that the `[step, count]` pairs walk."""
    return emit(IotaOp, name, dst=dst, pattern=pattern, offset=offset, channel_multiplier=channel_multiplier)
