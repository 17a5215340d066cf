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
    """Compute `dst[M, N] = stationary[K, M].T @ moving[K, N]`, or add that product to `dst`.

    K is the partition dim of both inputs. K and M are at most 128. N is at most 512, or on trn3, 4,096 for a float32
    result. `accumulate=True` adds and False overwrites. With None, the first matmul into an element overwrites it and
    later ones add.

    `is_transpose` transposes `stationary`, given an identity matrix as `moving`. `tile_position` and `tile_size` select
    part of the systolic array. From trn2 on, `perf_mode.double_row` contracts float8 inputs of shape (K, 2, ...) over
    both leading dims.

    - Engines: Tensor.
    - Memories: the inputs are in SBUF, and `dst` is in PSUM.
    - Dtypes: both inputs are float32 or tfloat32, or both are among bfloat16, float16 and the float8 dtypes. A product
      is float32, or on trn3 also bfloat16.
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
    """Transpose `data` of shape (P, F) into `dst` of shape (F, P), with the free dims flattened.

    - Engines: Tensor or Vector. Tensor transposes up to 128 x 128, and is the default if `dst` is in PSUM. Vector
      transposes up to 32 x 32.
    - Memories: SBUF or PSUM. The Tensor engine transposes only from SBUF into PSUM.
    - Dtypes: any dtype of up to 32 bits, the same for `dst` and `data`. On trn1, the Tensor engine writes float32.
    """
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
    """Compute `stationary.T @ moving` for microscaled (MX) inputs, and write or add it to `dst`.

    Each input element packs four values along K, and each scale applies to 8 partitions of one column. `quantize_mx`
    produces this layout. The inputs have 32, 64 or 128 partitions, and `stationary` has an even number of columns.
    `accumulate` works as in `nc_matmul`.

    - Engines: Tensor.
    - Memories: the inputs and scales are in SBUF, and `dst` is in PSUM.
    - Dtypes: the inputs are float8_e4m3fn_x4, float8_e5m2_x4 or float4_e2m1fn_x4. The scales are float8_e8m0fnu or
      uint8. `dst` is float32 or bfloat16.
    - Targets: trn3.
    """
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
    """Quantize `src` to microscaled (MX) float8, with one scale for each block of 8 partitions by 4 elements.

    `src` has shape (P, F), with P a multiple of 32 and F a multiple of 4. `dst` has shape (P, F // 4). The scales of
    each quadrant go to its first 4 partitions of `dst_scale`, which has as many columns as `dst`.

    - Engines: Vector.
    - Memories: SBUF.
    - Dtypes: `src` is float16 or bfloat16. `dst` is float8_e4m3fn_x4 or float8_e5m2_x4. `dst_scale` is float8_e8m0fnu
      or uint8.
    - Targets: trn3.
    """
    return emit(QuantizeMxOp, name, dst=dst, src=src, dst_scale=dst_scale)
