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
    """Copy `src` to `dst` in row-major order. The shapes may differ if the numbers of elements are equal.

    `dst_rmw_op=nl.add` adds to `dst` instead. A `vector_offset` on `src` gathers rows, and one on `dst` scatters them.
    `oob_mode` says whether a run-time index out of bounds is an error or is skipped. `dge_mode` chooses how descriptors
    are generated. `priority`, from 0 to 3, needs trn3.

    - Engines: DMA, issued by GpSimd, Sync or Scalar. `engine` can choose Sync or Scalar, and only with
      `dge_mode.hwdge`.
    - Memories: SBUF or HBM, on either side.
    - Dtypes: any, if both are the same. Converting or adding goes through float32, and takes any unpacked dtype of up
      to 32 bits.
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
    """Write the element-wise sum of 1 to 16 tensors `srcs` to `dst`.

    `reduce_op` must be `nl.add`, and every scale must be 1.0. With two sources, one of which is `dst` itself, a
    `vector_offset` makes this a scatter-add or a gather-add. The indices must then be unique.

    - Engines: DMA, issued by GpSimd, Sync or Scalar.
    - Memories: SBUF or HBM.
    - Dtypes: any unpacked dtype of up to 32 bits. The arithmetic is in float32.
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
    """Copy `src` to `dst` with its dims permuted by (1, 0), (2, 1, 0) or (3, 1, 2, 0), according to its rank.

    From trn2 on, a uint32 `vector_offset` on `src` gathers a multiple of 16 rows. `priority`, from 0 to 3, needs trn3.

    - Engines: DMA, issued by GpSimd, Sync or Scalar.
    - Memories: `src` is in SBUF or HBM, and `dst` is in SBUF.
    - Dtypes: the same for `dst` and `src`. A gather or `dge_mode.hwdge` needs a 2-byte dtype and a last dim of at most
      128.
    """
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
    """Send `src` to the core `send_to_rank`, and receive into `dst` from the core `recv_from_rank`.

    The ranks are 0 or 1, and the two cores' calls are matched by `pipe_id`. Both tiles have the same shape.
    `dma_engine.gpsimd_dma` moves at most 256 elements per partition.

    - Engines: DMA, issued by GpSimd.
    - Memories: SBUF.
    - Dtypes: any, the same for `dst` and `src`.
    - Targets: trn2, trn3.
    """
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
    """Exchange `src` with the other core, and write `reduce_op(src, the other core's src)` to `dst`.

    `reduce_op` is `nl.add`, `nl.maximum` or `nl.minimum`. Both tensors have the same shape.

    - Engines: DMA, issued by GpSimd.
    - Memories: both tensors are in SBUF, or both are in private HBM.
    - Dtypes: any unpacked dtype of up to 32 bits, the same for `dst` and `src`. The arithmetic is in float32.
    - Targets: trn2, trn3.
    """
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
    """Wait until both cores reach the barrier. After it, each sees what the other wrote to `data`.

    `cores` must be (0, 1).

    - Engines: GpSimd (default), Tensor, Vector, Scalar or Sync. Only that engine blocks.
    - Memories: shared HBM or SBUF.
    - Dtypes: any.
    - Targets: trn2, trn3.
    """
    return emit(CoreBarrierOp, name, data=data, cores=cores, engine=engine)
