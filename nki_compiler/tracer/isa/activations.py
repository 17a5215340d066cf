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
    """Compute `dst = op(data * scale + bias)` for an activation function `op`, such as `nl.exp` or `nl.gelu`.

    `scale` and `bias` are each a constant or a (P, 1) tile, and trn1 takes only a tile as `bias`. With
    `reduce_op=nl.add`, `reduce_cmd` can reset the engine's accumulator and add each row's results to it. The (P, 1)
    tile `reduce_res` receives the accumulator.

    - Engines: Scalar (default) or GpSimd. GpSimd needs trn3, has fewer functions and cannot reduce.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. A `scale` tile is float32, and a `bias` tile cannot be tfloat32. The
      arithmetic is in float32.
    """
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
    """Compute `dst = op(data * scale + bias)`, and write the sum of each row to `reduce_res`.

    This is `activation` with `reduce_cmd.reset_reduce`. `reduce_op` must be `nl.add`, and `reduce_res` is a (P, 1)
    tile.

    - Engines: Scalar.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. A `scale` tile is float32, and a `bias` tile cannot be tfloat32. The
      arithmetic is in float32.
    """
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
    """Compute `dst = op((data op0 imm0) op1 imm1)` for an activation function `op`.

    `op0` is `nl.multiply`, `nl.add` or `nl.subtract`. Only after a multiply can `op1` add or subtract. `nl.bypass`
    skips a stage, and `reverse0` and `reverse1` swap a stage's operands. `imm0`, `imm1` and `relu_param` (the slope of
    `nl.prelu`) are each a constant or a (P, 1) tile. The reduction works as in `activation`, and `reduce_op` may also
    be `nl.maximum`, `nl.minimum`, `nl.abs_max` or `nl.abs_min`.

    - Engines: Scalar (default) or GpSimd. GpSimd has fewer functions and cannot reduce.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. If `imm0` and `imm1` are both tiles, they have the same dtype. The
      arithmetic is in float32.
    - Targets: trn3.
    """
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
    """Compute `dst = exp(src - max_value)`, and optionally the sum of each row.

    `max_value` is a constant or a (P, 1) tile. `reduce_cmd` adds each row's results to the engine's accumulator, which
    `load_reduce` starts at `reduce_init`. The (P, 1) tile `reduce_res` receives the accumulator.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits, except uint32 for `dst` and tfloat32 for `src`. `max_value` and
      `reduce_init` tiles are float32, and `reduce_res` has a float dtype.
    - Targets: trn3.
    """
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
