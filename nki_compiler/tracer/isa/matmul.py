"""Matrix multiplication, transposition and MX quantization."""

from collections.abc import Sequence

from nki_compiler.dialects.nki import NcMatmulMxOp, NcMatmulOp, NcTransposeOp, QuantizeMxOp
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.options import accept_raw_value
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums


def nc_matmul(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] = (),
    tile_size: Sequence[int] = (),
    perf_mode: enums.matmul_perf_mode = enums.matmul_perf_mode.none,
    name: str | None = None,
) -> NkiInstruction:
    """`dst[M, N] (+)= stationary[K, M].T @ moving[K, N]`, from SBUF into PSUM.

    With `accumulate=None`, the first product into an element overwrites it and later ones add.
    """
    return emit(
        NcMatmulOp,
        name,
        dst=dst,
        stationary=stationary,
        moving=moving,
        is_stationary_onezero=is_stationary_onezero,
        is_moving_onezero=is_moving_onezero,
        is_transpose=is_transpose,
        accumulate=accumulate,
        tile_position=tile_position,
        tile_size=tile_size,
        perf_mode=accept_raw_value(perf_mode, enums.matmul_perf_mode),
    )


def nc_transpose(
    dst: NkiTensor, data: NkiTensor, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> NkiInstruction:
    """Turn (P, F) into (F, P): up to 128x128 on the Tensor engine, into PSUM, or up to 32x32 on the Vector engine."""
    return emit(NcTransposeOp, name, dst=dst, data=data, engine=engine)


def nc_matmul_mx(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    stationary_scale: NkiTensor,
    moving_scale: NkiTensor,
    tile_position: Sequence[int] | None = None,
    tile_size: Sequence[int] | None = None,
    accumulate: bool | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """The product of two tiles of packed MX values, each with its scales. Needs trn3."""
    return emit(
        NcMatmulMxOp,
        name,
        dst=dst,
        stationary=stationary,
        moving=moving,
        stationary_scale=stationary_scale,
        moving_scale=moving_scale,
        tile_position=tile_position,
        tile_size=tile_size,
        accumulate=accumulate,
    )


def quantize_mx(dst: NkiTensor, src: NkiTensor, dst_scale: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Turn 16-bit floats into packed float8, with one scale for each 8 partitions by 4 elements. Needs trn3."""
    return emit(QuantizeMxOp, name, dst=dst, src=src, dst_scale=dst_scale)
