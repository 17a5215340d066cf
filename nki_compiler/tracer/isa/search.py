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
    """Write the 8 largest values of each row of `src` to `dst`, in descending order.

    `src` has 8 to 16,384 elements per partition, and `dst` has 8.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. The values are compared in float32.
    """
    return emit(Max8Op, name, dst=dst, src=src)


def nc_find_index8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Write to `dst` the first position in each row of `data` of each of that row's 8 `vals`.

    A value that is repeated in `vals` gets its next occurrence. `data` has 8 to 16,384 elements per partition.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: `dst` is uint16 or uint32. The inputs have any unpacked dtype of up to 32 bits, and are compared in
      float32.
    """
    return emit(NcFindIndex8Op, name, dst=dst, data=data, vals=vals)


def nc_match_replace8(
    dst: NkiTensor,
    data: NkiTensor,
    vals: NkiTensor,
    imm: float,
    dst_idx: NkiTensor | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Copy `data` to `dst`, with `imm` in place of the first occurrence of each of a row's 8 `vals`.

    The optional `dst_idx` receives those 8 positions. Alternate this with `max8` to find more than 8 largest values.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. `dst_idx` is uint16 or uint32.
    """
    return emit(NcMatchReplace8Op, name, dst=dst, data=data, vals=vals, dst_idx=dst_idx, imm=imm)


def topk(
    val_dst: NkiTensor, idx_dst: NkiTensor, src: NkiTensor, n: int, sorted: bool = False, name: str | None = None
) -> NkiInstruction:
    """Find the k largest of the `n` values in each group of 16 partitions, and their positions.

    k is the number of elements per partition of `val_dst`. In `src` and in both results, entry `j` of a group is at `[j
    % 16, j // 16]`. `n` is from 8 to 65,535. `sorted` requests descending order.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: `src` and `val_dst` are bfloat16, and `idx_dst` is uint32.
    - Targets: trn2, trn3.
    """
    return emit(TopkOp, name, val_dst=val_dst, idx_dst=idx_dst, src=src, n=n, sorted=sorted)


def nonzero_with_count(
    dst: NkiTensor, src: NkiTensor, index_offset: int = 0, padding_val: int = -1, name: str | None = None
) -> NkiInstruction:
    """List the positions of the nonzero values in every 16th partition of `src`.

    Each such row of `dst` gets the positions plus `index_offset`, then `padding_val` as filler, and the count as its
    last element. `dst` therefore has one more element per partition than `src`.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: `src` is float32 or int32, and `dst` is int32.
    - Targets: trn2, trn3.
    """
    return emit(NonzeroWithCountOp, name, dst=dst, src=src, index_offset=index_offset, padding_val=padding_val)


def sequence_bounds(dst: NkiTensor, segment_ids: NkiTensor, name: str | None = None) -> NkiInstruction:
    """For each element of `segment_ids`, find the start and the exclusive end of its run of equal ids.

    `segment_ids` is one partition of N elements. `dst` receives the N starts and then the N ends. The id 0 marks
    padding, which gets the start N and the end -1.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: float32 or int32.
    """
    return emit(SequenceBoundsOp, name, dst=dst, segment_ids=segment_ids)
