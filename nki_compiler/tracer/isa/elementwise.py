"""Copies, fills and element-wise arithmetic."""

from collections.abc import Sequence

from nki_compiler.diagnostics import CompileError, diagnose
from nki_compiler.dialects.nki import (
    IotaOp,
    MemsetOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorCopyOp,
    TensorScalarOp,
    TensorTensorOp,
)
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums, opcodes
from nki_compiler.tracer.values.opcodes import Operator
from nki_compiler.tracer.values.scalars import VirtualRegister


def tensor_copy(
    dst: NkiTensor,
    src: NkiTensor,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
    *,
    dtype: str | None = None,
) -> NkiInstruction:
    """Copy `src` to `dst` on chip, converting through float32 if the dtypes differ.

    Both have the same number of partitions and of elements per partition. `dtype` is accepted for older kernels and
    ignored.

    - Engines: Vector (default), Scalar or GpSimd. Scalar needs trn2 or later.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: any dtype of up to 32 bits. A packed dtype cannot be converted.
    """
    return emit(TensorCopyOp, name, dst=dst, src=src, engine=engine)


def memset(
    dst: NkiTensor, value: float, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> NkiInstruction:
    """Fill `dst` with the constant `value`.

    - Engines: Vector (default) or GpSimd.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: any dtype of up to 32 bits. An integer tile needs an integral value, and a packed tile needs 0.
    """
    return emit(MemsetOp, name, dst=dst, value=value, engine=engine)


def tensor_tensor(
    dst: NkiTensor,
    data1: NkiTensor,
    data2: NkiTensor,
    op: Operator,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> NkiInstruction:
    """Compute `dst = data1 op data2` element-wise, for a binary operator such as `nl.add`.

    All three tiles have the same number of partitions and of elements per partition. No engine can divide, so multiply
    by a `reciprocal` instead.

    - Engines: Vector or GpSimd. The default is GpSimd for `nl.power` and for arithmetic on 32-bit integers in SBUF, and
      otherwise Vector.
    - Memories: SBUF or PSUM. At most one input is in PSUM, and GpSimd cannot access PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits, and only integers for a bitwise operator. The arithmetic is in
      float32, except that GpSimd computes exactly when all tiles hold 32-bit integers.
    """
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
    """Compute `dst = (data op0 operand0) op1 operand1`, where each operand is a constant or a (P, 1) tile.

    The second stage is optional, and a unary operator takes None as its operand. `reverse0` and `reverse1` swap a
    stage's operands. Bitwise and arithmetic operators cannot be mixed.

    - Engines: Vector, Scalar or GpSimd. The default is GpSimd for `nl.power` and `nl.rsqrt`, and otherwise Vector. Only
      Vector has bitwise operators. Before trn3, Scalar can only multiply, add, or multiply and then add.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. An operand tile is float32 for an arithmetic operator. A bitwise
      operator needs integers in every tile.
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
    """Compute `dst = (data op0 operand0) op1 operand1`, where `operand1` is a full tile.

    `operand0` is a constant or a (P, 1) tile, and both operators are arithmetic. `reverse0` and `reverse1` swap a
    stage's operands. The optional (P, 1) tile `reduce_res` receives the sum of each row, which continues the previous
    sum with `reduce_cmd.reduce`. `dtype` is accepted for older kernels and ignored.

    - Engines: Vector.
    - Memories: SBUF or PSUM. At most one of `data` and `operand1` is in PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32.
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
    """Compute `dst = 1 / data` element-wise. To divide, multiply by the result.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32.
    """
    return emit(ReciprocalOp, name, dst=dst, data=data)


def iota(
    dst: NkiTensor,
    pattern: Sequence[Sequence[int]],
    offset: int | VirtualRegister = 0,
    channel_multiplier: int = 0,
    name: str | None = None,
) -> NkiInstruction:
    """Fill `dst` with an affine function of each element's position.

    `pattern` holds 1 to 4 `[step, count]` pairs, outermost first, whose counts multiply to the elements per partition.
    An element gets `offset + partition * channel_multiplier`, plus each pair's step times its index in that pair.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The steps, `offset` and `channel_multiplier` must fit in int32.
      nkic does not support a register as `offset`.
    """
    if isinstance(offset, VirtualRegister):
        raise register_offset_error("iota")
    return emit(IotaOp, name, dst=dst, pattern=pattern, offset=offset, channel_multiplier=channel_multiplier)


def register_offset_error(instruction: str) -> CompileError:
    """The error for a register as an affine function's `offset`, which the vendor's release notes imply is legal."""
    help = (
        "store the register to a 1x1 tile with `nisa.register_store`, expand that with `nl.broadcast_to`, "
        "and add it to the result of `nisa.iota`"
    )
    if instruction != "iota":
        help += "; then compare the sum, and choose with `nl.where`"
    message = f"{instruction}: nkic does not support a register as `offset`"
    return CompileError([diagnose("not-supported", current_recorder().site().data, message, help=help)])
