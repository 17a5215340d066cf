"""Instructions that choose between two values, element by element."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import AffineSelectOp, RangeSelectOp, SelectReduceOp, TensorCopyPredicatedOp
from nki_compiler.dialects.nki.selection import FP32_MIN
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.isa.elementwise import register_offset_error
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums, opcodes
from nki_compiler.tracer.values.opcodes import Operator
from nki_compiler.tracer.values.scalars import VirtualRegister


def affine_select(
    dst: NkiTensor,
    pattern: Sequence[Sequence[int]],
    channel_multiplier: int,
    on_true_tile: NkiTensor,
    on_false_value: float,
    cmp_op: Operator = opcodes.EQUAL,
    offset: int | VirtualRegister = 0,
    name: str | None = None,
) -> NkiInstruction:
    """Copy `on_true_tile` where an affine function of the position passes a test, as for a causal mask.

    The function is the one that `iota` computes from `pattern`, `channel_multiplier` and `offset`. The test is
    `cmp_op(value, 0)`. The other elements of `dst` get the constant `on_false_value`. nkic does not support a
    register as `offset`.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits.
    """
    if isinstance(offset, VirtualRegister):
        raise register_offset_error("affine_select")
    return emit(
        AffineSelectOp,
        name,
        dst=dst,
        on_true_tile=on_true_tile,
        pattern=pattern,
        channel_multiplier=channel_multiplier,
        on_false_value=on_false_value,
        cmp_op=cmp_op,
        offset=offset,
    )


def range_select(
    dst: NkiTensor,
    on_true_tile: NkiTensor,
    comp_op0: Operator,
    comp_op1: Operator,
    bound0: NkiTensor,
    bound1: NkiTensor,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    reduce_res: NkiTensor | None = None,
    reduce_op: Operator = opcodes.MAXIMUM,
    range_start: int = 0,
    on_false_value: float = FP32_MIN,
    name: str | None = None,
) -> NkiInstruction:
    """Copy the elements of `on_true_tile` whose position lies within their row's bounds, and mask the rest.

    Element `j` is kept if `range_start + j` satisfies both `comp_op0` with `bound0` and `comp_op1` with `bound1`. The
    bounds are (P, 1) tiles, and `nl.not_equal` is not allowed. `on_false_value` must be the lowest float32. The
    optional (P, 1) tile `reduce_res` receives the maximum of each row.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: `on_true_tile` has a float dtype, and the bounds are float32. The results have any unpacked dtype of up to
      32 bits.
    - Targets: trn2, trn3.
    """
    return emit(
        RangeSelectOp,
        name,
        dst=dst,
        on_true_tile=on_true_tile,
        bound0=bound0,
        bound1=bound1,
        reduce_res=reduce_res,
        comp_op0=comp_op0,
        comp_op1=comp_op1,
        reduce_cmd=reduce_cmd,
        reduce_op=reduce_op,
        range_start=range_start,
        on_false_value=on_false_value,
    )


def select_reduce(
    dst: NkiTensor,
    predicate: NkiTensor,
    on_true: NkiTensor,
    on_false: NkiTensor | float,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    reduce_op: Operator = opcodes.MAXIMUM,
    reverse_pred: bool = False,
    name: str | None = None,
) -> NkiInstruction:
    """Compute `dst = where(predicate, on_true, on_false)`, and optionally the maximum of each row.

    `on_false` is a constant or a (P, 1) tile. `reverse_pred` inverts the predicate. `reduce_cmd` takes each row's
    maximum into the engine's accumulator, which the (P, 1) tile `reduce_res` receives.

    - Engines: Vector.
    - Memories: SBUF or PSUM. At most one of `predicate` and `on_true` is in PSUM.
    - Dtypes: `predicate` is an 8-bit or 16-bit integer, and `reduce_res` has a float dtype. The others have any
      unpacked dtype of up to 32 bits, except int32, uint32 and tfloat32 for `on_true`.
    """
    return emit(
        SelectReduceOp,
        name,
        dst=dst,
        predicate=predicate,
        on_true=on_true,
        on_false=on_false,
        reduce_res=reduce_res,
        reduce_cmd=reduce_cmd,
        reduce_op=reduce_op,
        reverse_pred=reverse_pred,
    )


def tensor_copy_predicated(
    dst: NkiTensor, src: NkiTensor | float, predicate: NkiTensor, reverse_pred: bool = False, name: str | None = None
) -> NkiInstruction:
    """Copy `src`, a tile or a constant, to `dst` where `predicate` is nonzero.

    The other elements of `dst` keep their values. `reverse_pred` inverts the predicate, and needs a constant `src`.

    - Engines: Vector.
    - Memories: SBUF or PSUM. At most one of `src` and `predicate` is in PSUM.
    - Dtypes: any dtype of up to 32 bits, the same for `dst` and `src`. `predicate` is uint8, uint16, uint32 or bool.
    """
    return emit(TensorCopyPredicatedOp, name, dst=dst, src=src, predicate=predicate, reverse_pred=reverse_pred)
