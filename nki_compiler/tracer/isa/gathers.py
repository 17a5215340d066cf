"""Gathers and shuffles on chip."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import LocalGatherOp, NcNGatherOp, NcStreamShuffleOp
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor


def nc_n_gather(dst: NkiTensor, data: NkiTensor, indices: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Gather within each partition: `dst[p, j] = data[p].flat[indices[p, j]]`.

    Every partition has its own indices, and `dst` has one element for each index. An index out of range is an error.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: any dtype of up to 32 bits, the same for `dst` and `data`. `indices` is uint32.
    """
    return emit(NcNGatherOp, name, dst=dst, data=data, indices=indices)


def local_gather(
    dst: NkiTensor,
    src_buffer: NkiTensor,
    index: NkiTensor,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Gather within each partition of `src_buffer`, with one index list for each group of 16 partitions.

    Entry `j` of a group's list is at `[j % 16, j // 16]` of its rows of `index`. Each entry selects `num_elem_per_idx`
    consecutive elements: 1, 2, 4, 8, 16 or 32. `num_valid_indices` shortens the list, which has at most 4,096 entries.
    The number of partitions is a multiple of 16.

    - Engines: GpSimd.
    - Memories: SBUF.
    - Dtypes: any dtype of up to 32 bits, the same for `dst` and `src_buffer`. `index` is uint16.
    """
    return emit(
        LocalGatherOp,
        name,
        dst=dst,
        src_buffer=src_buffer,
        index=index,
        num_elem_per_idx=num_elem_per_idx,
        num_valid_indices=num_valid_indices,
    )


def nc_stream_shuffle(
    dst: NkiTensor, src: NkiTensor, shuffle_mask: Sequence[int], name: str | None = None
) -> NkiInstruction:
    """Move rows within each quadrant of 32 partitions: `dst[i] = src[shuffle_mask[i]]`.

    `shuffle_mask` has 32 entries from 0 to 31, and applies to every quadrant. An entry of 255 leaves that row of `dst`
    unchanged.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any dtype of up to 32 bits, the same for `dst` and `src`.
    """
    return emit(NcStreamShuffleOp, name, dst=dst, src=src, shuffle_mask=shuffle_mask)
