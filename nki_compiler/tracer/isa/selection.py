"""Instructions that choose between two values, element by element."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import AffineSelectOp, RangeSelectOp, SelectReduceOp, TensorCopyPredicatedOp
from nki_compiler.dialects.nki.selection import FP32_MIN
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums, opcodes
from nki_compiler.tracer.values.opcodes import Operator


def affine_select(
    dst: NkiTensor,
    pattern: Sequence[Sequence[int]],
    channel_multiplier: int,
    on_true_tile: NkiTensor,
    on_false_value: float,
    cmp_op: Operator = opcodes.EQUAL,
    offset: int = 0,
    name: str | None = None,
) -> NkiInstruction:
    """Keep the elements at which the value that `iota` would give compares true with 0, and fill the rest."""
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
    """Keep the elements whose position, from `range_start`, compares true with both bounds of their row."""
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
    """`dst = where(predicate, on_true, on_false)`, with an optional maximum of each row."""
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
    """Write a tile or a constant where the predicate is not zero, and leave the rest of `dst`."""
    return emit(TensorCopyPredicatedOp, name, dst=dst, src=src, predicate=predicate, reverse_pred=reverse_pred)
