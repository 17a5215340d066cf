"""Gathers and shuffles on chip."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import LocalGatherOp, NcNGatherOp, NcStreamShuffleOp
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor


def nc_n_gather(dst: NkiTensor, data: NkiTensor, indices: NkiTensor, name: str | None = None) -> NkiInstruction:
    """`dst[p, j] = data[p].flat[indices[p, j]]`, with uint32 indices and all tiles in SBUF."""
    return emit(NcNGatherOp, name, dst=dst, data=data, indices=indices)


def local_gather(
    dst: NkiTensor,
    src_buffer: NkiTensor,
    index: NkiTensor,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Gather within each partition, with one list of uint16 indices for each group of 16 partitions."""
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
    """In each quadrant of 32 partitions, `dst[i] = src[shuffle_mask[i]]`. An entry of 255 leaves its row alone."""
    return emit(NcStreamShuffleOp, name, dst=dst, src=src, shuffle_mask=shuffle_mask)
