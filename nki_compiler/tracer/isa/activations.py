"""Activation functions, with an optional reduction of each row."""

from nki_compiler.dialects.nki import Activate2Op, ActivationOp, ActivationReduceOp, ExponentialOp
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums
from nki_compiler.tracer.values.opcodes import Operator


def activation(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    bias: NkiTensor | float | None = None,
    scale: NkiTensor | float = 1.0,
    reduce_op: Operator | None = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    engine: enums.engine = enums.engine.scalar,
    name: str | None = None,
) -> NkiInstruction:
    """`dst = op(data * scale + bias)`. `reduce_cmd` can sum each row into the accumulator, which `reduce_res` reads."""
    return emit(
        ActivationOp,
        name,
        dst=dst,
        data=data,
        bias=bias,
        scale=scale,
        reduce_res=reduce_res,
        op=op,
        reduce_op=reduce_op,
        reduce_cmd=reduce_cmd,
        engine=engine,
    )


def activation_reduce(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    reduce_op: Operator,
    reduce_res: NkiTensor,
    bias: NkiTensor | float | None = None,
    scale: NkiTensor | float = 1.0,
    name: str | None = None,
) -> NkiInstruction:
    """An `activation` that also writes the sum of each row to `reduce_res`."""
    return emit(
        ActivationReduceOp,
        name,
        dst=dst,
        data=data,
        bias=bias,
        scale=scale,
        reduce_res=reduce_res,
        op=op,
        reduce_op=reduce_op,
    )


def activate2(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    imm0: NkiTensor | float,
    imm1: NkiTensor | float,
    op0: Operator,
    op1: Operator,
    relu_param: NkiTensor | float = 0.0,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_op: Operator | None = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    engine: enums.engine = enums.engine.scalar,
    name: str | None = None,
) -> NkiInstruction:
    """`dst = op((data op0 imm0) op1 imm1)`, where `nl.bypass` skips a stage. Needs trn3."""
    return emit(
        Activate2Op,
        name,
        dst=dst,
        data=data,
        imm0=imm0,
        imm1=imm1,
        relu_param=relu_param,
        reduce_res=reduce_res,
        op=op,
        op0=op0,
        op1=op1,
        reverse0=reverse0,
        reverse1=reverse1,
        reduce_op=reduce_op,
        reduce_cmd=reduce_cmd,
        engine=engine,
    )


def exponential(
    dst: NkiTensor,
    src: NkiTensor,
    max_value: NkiTensor | float = 0.0,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    reduce_init: NkiTensor | float = 0.0,
    name: str | None = None,
) -> NkiInstruction:
    """`dst = exp(src - max_value)` on the Vector engine, with an optional sum of each row. Needs trn3."""
    return emit(
        ExponentialOp,
        name,
        dst=dst,
        src=src,
        max_value=max_value,
        reduce_init=reduce_init,
        reduce_res=reduce_res,
        reduce_cmd=reduce_cmd,
    )
