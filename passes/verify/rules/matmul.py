"""Rules of matmuls, transposes and MX quantization."""

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.messages import listed, other_target_help
from nki_compiler.passes.verify.rules.addressing import is_contiguous
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operands import RESULT_DTYPE_HELP
from nki_compiler.target import dtypes as types
from nki_compiler.target.devices import DEVICES, MX_LANES, PARTITIONS, QUADRANT, Ability

_FLOAT8 = (types.FLOAT8_E4M3, types.FLOAT8_E5M2, types.FLOAT8_E4M3FN)
_FLOAT32_DTYPES = (types.FLOAT32, types.TFLOAT32)
_INPUT_DTYPES = (*_FLOAT32_DTYPES, types.BFLOAT16, types.FLOAT16, *_FLOAT8)
_TILE_SIZES = (32, 64, 128)
_MX_SCALE_ROWS = 4
"""The number of partitions of each quadrant that hold MX scales."""


def nc_matmul(call: Call) -> Findings:
    dst, stationary, moving = call["dst"], call["stationary"], call["moving"]
    is_transpose, is_double_row = call.option("is_transpose"), call.option("perf_mode") == "double_row"
    if is_transpose:
        yield from _transposed_dtype(call, dst, stationary)
        yield from _float8_transpose_step(call, dst)
        yield from call.expect_free_size(moving, stationary.partitions, "an identity matrix")
    else:
        yield from _matmul_dtypes(call, dst, stationary, moving)
    if is_double_row:
        yield from _double_row(call, stationary, moving)
    if not is_double_row or stationary.shape[1:2] == moving.shape[1:2] == (2,):
        yield from _matmul_shapes(call, 2 if is_double_row else 1)
    yield from _tiling(call, rows_only=is_double_row)
    for operand in call.operands:
        if operand.access.slots and (is_transpose or is_double_row):
            message = f"{operand} takes a step or a count from a register, but a transpose or `double_row` cannot"
            yield Finding("dynamic-access", message)
        if operand.dynamic == "indirect" and is_transpose and operand is moving:
            yield Finding("dynamic-access", f"{operand} cannot be a view from `indirect` in a transpose")
        if operand.dynamic == "indirect" and operand.dtype in _FLOAT32_DTYPES and operand is not dst:
            yield Finding(
                "operand-dtype", f"{operand} is {operand.dtype}, but an `indirect` matmul input has 8 or 16 bits"
            )
    if any(side for _, side in stationary.access.slots):
        yield Finding("dynamic-access", f"{stationary} takes a count from a register, but M must be a constant")


def _matmul_dtypes(call: Call, dst: CallOperand, stationary: CallOperand, moving: CallOperand) -> Findings:
    pair = {stationary.dtype, moving.dtype}
    if dst.dtype is types.BFLOAT16:
        yield from call.expect_ability(
            Ability.BFLOAT16_PRODUCT, "multiply into float32, and cast with `nisa.tensor_copy`"
        )
    elif dst.dtype is not types.FLOAT32:
        message = f"{dst} is {dst.dtype}, but a product is float32, or from trn3 on bfloat16"
        yield Finding("operand-dtype", message, RESULT_DTYPE_HELP)
    for operand in (stationary, moving):
        if operand.dtype not in _INPUT_DTYPES and operand.dtype in NUMBERS:
            yield Finding("operand-dtype", f"{operand} is {operand.dtype}, but must be {listed(_INPUT_DTYPES)}")
    mixes_widths = (stationary.dtype in _FLOAT32_DTYPES) != (moving.dtype in _FLOAT32_DTYPES)
    if pair <= set(_INPUT_DTYPES) and (mixes_widths or pair == {types.FLOAT8_E4M3, types.FLOAT8_E4M3FN}):
        yield Finding(
            "operand-dtype",
            f"{stationary} is {stationary.dtype} and {moving} is {moving.dtype}, "
            "a pair that the Tensor engine cannot multiply",
            "cast one to the other's dtype with `nisa.tensor_copy`",
        )


def _double_row(call: Call, stationary: CallOperand, moving: CallOperand) -> Findings:
    yield from call.expect_ability(Ability.DOUBLE_ROW)
    if call.option("is_transpose"):
        yield Finding("option-value", "`is_transpose` and `double_row` exclude each other")
    for operand in (stationary, moving):
        if operand.dtype not in _FLOAT8:
            yield Finding("operand-dtype", f"{operand} is {operand.dtype}, but `double_row` takes only float8")
        if operand.shape[1:2] != (2,):
            yield Finding("operand-shape", f"{operand} has shape {operand.shape}, but `double_row` needs (K, 2, ...)")


def _matmul_shapes(call: Call, depth: int) -> Findings:
    dst, stationary, moving = call["dst"], call["stationary"], call["moving"]
    rows, columns = stationary.free_size // depth, moving.free_size // depth
    if stationary.partitions != moving.partitions:
        yield Finding(
            "operand-partitions",
            f"{stationary} has shape {stationary.shape} and {moving} has {moving.shape}, "
            "but the product contracts over the partitions of both",
            "pass `stationary` as (K, M) and `moving` as (K, N): the result is `stationary.T @ moving`",
        )
    if rows > PARTITIONS:
        yield Finding("matmul-size", f"{stationary} has {rows} columns, but the Tensor engine holds {PARTITIONS}")
    elif (dst.partitions, dst.free_size) != (rows, columns):
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but the product has {(rows, columns)}")
    size = dst.dtype.size if Ability.BFLOAT16_PRODUCT in call.device.abilities else types.FLOAT32.size
    if columns * size > call.device.matmul_result_bytes:
        limit = call.device.matmul_result_bytes // size
        help = f"split it into slices of at most {limit} columns, one matmul each"
        if capable := [device for device in DEVICES if columns * dst.dtype.size <= device.matmul_result_bytes]:
            help += f"; {other_target_help(call.device, capable[-1])}"
        yield Finding("matmul-size", f"{moving} has {columns} columns, but {call.device} takes at most {limit}", help)


def _tiling(call: Call, rows_only: bool) -> Findings:
    position, size = call.option("tile_position"), call.option("tile_size")
    if not position and not size:
        return
    dst, stationary, moving = call["dst"], call["stationary"], call["moving"]
    needed = (stationary.partitions, dst.partitions)
    if len(position) != 2 or len(size) != 2:
        problem = "both must be given, each as (rows, columns)"
    elif not set(size) <= set(_TILE_SIZES):
        problem = f"each size must be {listed(_TILE_SIZES)}"
    elif any(start % extent or not 0 <= start < PARTITIONS for start, extent in zip(position, size)):
        problem = f"each position must be a multiple of its size, below {PARTITIONS}"
    elif rows_only and size[1] != PARTITIONS:
        problem = f"this product takes no column tiling, so its tile is {PARTITIONS} columns wide"
    elif any(need > extent for need, extent in zip(needed, size)):
        problem = f"the product needs (K, M) = {needed}"
    elif (stationary.start, moving.start, dst.start) != (position[0], position[0], position[1]):
        problem = (
            f"the inputs must start at partition {position[0]} and the result at {position[1]}; "
            f"{stationary} starts at {stationary.start}, {moving} at {moving.start} and {dst} at {dst.start}"
        )
    elif any(position) and any(operand.dynamic == "indirect" for operand in call.operands):
        problem = "a view from `indirect` needs the position (0, 0)"
    else:
        if QUADRANT in size:
            yield from call.expect_ability(Ability.NARROW_TILING, "use tiles of 64")
        return
    yield Finding("matmul-tiling", f"`tile_position` is {position} and `tile_size` is {size}, but {problem}")


def _transposed_dtype(call: Call, dst: CallOperand, data: CallOperand) -> Findings:
    """A Tensor engine without a transpose mode multiplies by the identity matrix, so its result is float32."""
    if Ability.EXACT_TRANSPOSE in call.device.abilities:
        if dst.dtype is not data.dtype:
            message = (
                f"{dst} is {dst.dtype} and {data} is {data.dtype}, but on {call.device} a transpose keeps its dtype"
            )
            yield Finding("operand-dtype", message, f"transpose into {data.dtype}, and cast with `nisa.tensor_copy`")
    elif dst.dtype is data.dtype and dst.dtype.size < 4:
        yield from call.expect_ability(Ability.EXACT_TRANSPOSE, "transpose into a float32 tile")
    elif dst.dtype not in (data.dtype, types.FLOAT32) or data.dtype not in NUMBERS:
        message = f"{dst} is {dst.dtype}, but on {call.device} the Tensor engine writes float32"
        yield Finding("operand-dtype", message, RESULT_DTYPE_HELP)


def _float8_transpose_step(call: Call, dst: CallOperand) -> Findings:
    if dst.dtype in _FLOAT8 and dst.memory == "psum" and Ability.EXACT_TRANSPOSE in call.device.abilities:
        for step, count in dst.access.free_dims[-1:]:
            if step != 2 and count > 1:
                yield Finding("float8-transpose-step", f"{dst} is {dst.dtype} and has a step of {step}, not 2")


def nc_transpose(call: Call) -> Findings:
    dst, data = call["dst"], call["data"]
    if engine_for(call.form, call.device) == "tensor":
        yield from _transposed_dtype(call, dst, data)
        yield from _float8_transpose_step(call, dst)
    else:
        yield from call.expect_same_dtype(dst, data)
    transposed = (data.free_size, data.partitions)
    if (dst.partitions, dst.free_size) != transposed:
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {data} transposed has {transposed}")


def _mx_scales(call: Call, scale: CallOperand, data: CallOperand) -> Findings:
    """Check the layout of MX scales: those of each quadrant of `data` lie in 4 partitions of the same quadrant."""
    rows = (data.partitions - 1) // QUADRANT * QUADRANT + _MX_SCALE_ROWS
    yield from call.expect_free_size(scale, data.free_size, f"one for each of {data}")
    if scale.partitions < rows:
        yield Finding(
            "operand-shape",
            f"{scale} has {scale.partitions} partitions, but the scales of {data} lie in the first "
            f"{_MX_SCALE_ROWS} of each quadrant and so span {rows}",
        )
    starts = range(data.start, data.start + QUADRANT // 2, _MX_SCALE_ROWS)
    if scale.start not in starts:
        yield Finding(
            "partition-start", f"{scale} starts at partition {scale.start}, but must start at {listed(starts)}"
        )
    for operand in (data, scale):
        if not is_contiguous(operand) and operand.dynamic != "indirect":
            yield Finding("pattern-rank", f"{operand} has gaps, but MX data and scales must be contiguous")


def nc_matmul_mx(call: Call) -> Findings:
    stationary = call["stationary"]
    yield from _matmul_shapes(call, 1)
    yield from _tiling(call, rows_only=True)
    if stationary.partitions not in _TILE_SIZES or stationary.free_size % 2:
        yield Finding(
            "operand-size",
            f"{stationary} has shape {stationary.shape}, but needs {listed(_TILE_SIZES)} partitions "
            "and an even number of columns",
        )
    elif call.option("tile_size") and stationary.partitions < PARTITIONS and stationary.free_size <= PARTITIONS // 2:
        yield Finding(
            "matmul-tiling",
            f"{stationary} has {stationary.free_size} columns, but a tile of fewer than {PARTITIONS} rows needs more "
            f"than {PARTITIONS // 2}",
            "leave `tile_position` and `tile_size` out, or pad `stationary` with columns",
        )
    for role in ("stationary", "moving"):
        data, scale = call[role], call[f"{role}_scale"]
        yield from _mx_scales(call, scale, data)
        if (data.dynamic == "indirect") != (scale.dynamic == "indirect"):
            yield Finding("dynamic-access", f"{data} and {scale} must both be views from `indirect`, or neither")


def quantize_mx(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    packed = (src.partitions, src.free_size // MX_LANES)
    if src.partitions % QUADRANT or src.free_size % MX_LANES:
        yield Finding(
            "operand-size",
            f"{src} has shape {src.shape}, but needs a multiple of {QUADRANT} partitions and of {MX_LANES} columns",
        )
    elif (dst.partitions, dst.free_size) != packed:
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {src} packs into {packed}")
    else:
        yield from _mx_scales(call, call["dst_scale"], dst)


RULES: RuleTable = {
    nki.NcMatmulOp: nc_matmul,
    nki.NcTransposeOp: nc_transpose,
    nki.NcMatmulMxOp: nc_matmul_mx,
    nki.QuantizeMxOp: quantize_mx,
}
