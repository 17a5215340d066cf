"""Instructions that find values or positions."""

from nki_compiler.dialects.nki import (
    Max8Op,
    NcFindIndex8Op,
    NcMatchReplace8Op,
    NonzeroWithCountOp,
    SequenceBoundsOp,
    TopkOp,
)
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor


def max8(dst: NkiTensor, src: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The 8 largest values of each row, the largest first."""
    return emit(Max8Op, name, dst=dst, src=src)


def nc_find_index8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The first position in each row of each of its 8 `vals`."""
    return emit(NcFindIndex8Op, name, dst=dst, data=data, vals=vals)


def nc_match_replace8(
    dst: NkiTensor,
    data: NkiTensor,
    vals: NkiTensor,
    imm: float,
    dst_idx: NkiTensor | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Copy `data`, and where each of 8 `vals` first stands write `imm`. `dst_idx` gets those positions."""
    return emit(NcMatchReplace8Op, name, dst=dst, data=data, vals=vals, dst_idx=dst_idx, imm=imm)


def topk(
    val_dst: NkiTensor, idx_dst: NkiTensor, src: NkiTensor, n: int, sorted: bool = False, name: str | None = None
) -> NkiInstruction:
    """The largest of the `n` values that each group of 16 partitions holds, and their positions."""
    return emit(TopkOp, name, val_dst=val_dst, idx_dst=idx_dst, src=src, n=n, sorted=sorted)


def nonzero_with_count(
    dst: NkiTensor, src: NkiTensor, index_offset: int = 0, padding_val: int = -1, name: str | None = None
) -> NkiInstruction:
    """On every 16th partition: the positions of the nonzero values, then padding, then their count."""
    return emit(NonzeroWithCountOp, name, dst=dst, src=src, index_offset=index_offset, padding_val=padding_val)


def sequence_bounds(dst: NkiTensor, segment_ids: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The start and the end of each element's run of equal ids."""
    return emit(SequenceBoundsOp, name, dst=dst, segment_ids=segment_ids)
