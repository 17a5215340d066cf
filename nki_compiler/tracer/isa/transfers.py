"""DMA transfers, and communication between the two cores."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import (
    CoreBarrierOp,
    DmaComputeOp,
    DmaCopyOp,
    DmaTransposeOp,
    SendrecvComputeOp,
    SendrecvOp,
)
from nki_compiler.tracer.emission.emit import TensorList, emit
from nki_compiler.tracer.emission.options import accept_raw_value
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums
from nki_compiler.tracer.values.opcodes import Operator
from nki_compiler.tracer.views.view import require_tensor


def dma_copy(
    dst: NkiTensor,
    src: NkiTensor,
    dst_rmw_op: Operator | None = None,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
    dge_mode: enums.dge_mode = enums.dge_mode.unknown,
    name: str | None = None,
    *,
    priority: int | None = None,
    engine: enums.engine = enums.engine.unknown,
) -> NkiInstruction:
    """Copy between HBM and SBUF, walking both sides row-major, and convert through float32 if the dtypes differ.

    With `dst_rmw_op=nl.add`, add `src` to `dst`. A `vector_offset` on `src` gathers rows, and one on `dst` scatters.
    """
    return emit(
        DmaCopyOp,
        name,
        dst=dst,
        src=src,
        dst_rmw_op=dst_rmw_op,
        oob_mode=oob_mode,
        dge_mode=accept_raw_value(dge_mode, enums.dge_mode),
        priority=priority,
        engine=engine,
    )


def dma_compute(
    dst: NkiTensor,
    srcs: Sequence[NkiTensor],
    reduce_op: Operator,
    scales: Sequence[float] | None = None,
    unique_indices: bool = True,
    name: str | None = None,
    *,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
) -> NkiInstruction:
    """Sum up to 16 tensors in float32 on their way to `dst`. `reduce_op` is `nl.add`, and each scale is 1.0.

    With two sources, of which one is `dst`, a `vector_offset` makes it a scatter-add or a gather-add.
    """
    if not isinstance(srcs, list | tuple):
        raise TypeError(f"dma_compute: srcs must be a list of tensors, not {type(srcs).__name__}")
    srcs = TensorList(require_tensor(src, "dma_compute: each of srcs") for src in srcs)
    return emit(
        DmaComputeOp,
        name,
        dst=dst,
        srcs=srcs,
        reduce_op=reduce_op,
        scales=scales,
        unique_indices=unique_indices,
        oob_mode=oob_mode,
    )


def dma_transpose(
    dst: NkiTensor,
    src: NkiTensor,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: enums.dge_mode = enums.dge_mode.unknown,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
    name: str | None = None,
) -> NkiInstruction:
    """Copy into SBUF with the dims in the order (1, 0), (2, 1, 0) or (3, 1, 2, 0)."""
    return emit(
        DmaTransposeOp,
        name,
        dst=dst,
        src=src,
        axes=axes,
        priority=priority,
        dge_mode=accept_raw_value(dge_mode, enums.dge_mode),
        oob_mode=oob_mode,
    )


def sendrecv(
    src: NkiTensor,
    dst: NkiTensor,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: enums.dma_engine = enums.dma_engine.dma,
    name: str | None = None,
) -> NkiInstruction:
    """Send an SBUF tile to a core's `dst`, and receive one from a core. Calls are matched by `pipe_id`."""
    return emit(
        SendrecvOp,
        name,
        dst=dst,
        src=src,
        send_to_rank=send_to_rank,
        recv_from_rank=recv_from_rank,
        pipe_id=pipe_id,
        dma_engine=dma_engine,
    )


def sendrecv_compute(
    src: NkiTensor, dst: NkiTensor, send_to_rank: int, recv_from_rank: int, reduce_op: Operator, name: str | None = None
) -> NkiInstruction:
    """`dst = reduce_op(src, the other core's src)`, with `nl.add`, `nl.maximum` or `nl.minimum`."""
    return emit(
        SendrecvComputeOp,
        name,
        dst=dst,
        src=src,
        send_to_rank=send_to_rank,
        recv_from_rank=recv_from_rank,
        reduce_op=reduce_op,
    )


def core_barrier(
    data: NkiTensor, cores: Sequence[int], engine: enums.engine = enums.engine.gpsimd, name: str | None = None
) -> NkiInstruction:
    """Wait for both cores, after which each sees what the other wrote to `data` in shared HBM."""
    return emit(CoreBarrierOp, name, data=data, cores=cores, engine=engine)
