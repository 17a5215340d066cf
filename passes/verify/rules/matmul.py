"""Rules of matrix products, transposes and MX quantisation."""

from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.messages import listed, other_target
from nki_compiler.passes.verify.rules.addressing import is_contiguous
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule, Tile
from nki_compiler.passes.verify.rules.operands import OTHER_RESULT
from nki_compiler.target import dtypes as types
from nki_compiler.target.devices import DEVICES, MX_LANES, PARTITIONS, QUADRANT, Ability

_FLOAT8 = (types.FLOAT8_E4M3, types.FLOAT8_E5M2, types.FLOAT8_E4M3FN)
_WIDE = (types.FLOAT32, types.TFLOAT32)
_FACTORS = (*_WIDE, types.BFLOAT16, types.FLOAT16, *_FLOAT8)
_TILE_SIZES = (32, 64, 128)
_MX_SCALE_ROWS = 4
"""Rows of scales in a quadrant."""


def nc_matmul(call: Call) -> Findings:
    dst, stationary, moving = call["dst"], call["stationary"], call["moving"]
    transposes, doubled = call.option("is_transpose"), call.option("perf_mode") == "double_row"
    if transposes:
        yield from _transposed_dtype(call, dst, stationary)
        yield from call.free_size(moving, stationary.partitions, "an identity matrix")
    else:
        yield from _product_dtypes(call, dst, stationary, moving)
    if doubled:
        yield from _double_row(call, stationary, moving)
    if not doubled or stationary.shape[1:2] == moving.shape[1:2] == (2,):
        yield from _product_shapes(call, 2 if doubled else 1)
    yield from _tiling(call, rows_only=doubled)
    for tile in call.tiles:
        if tile.access.slots and (transposes or doubled):
            yield Finding("dynamic-access", f"{tile} takes a register, which a transpose or `double_row` cannot")
        if tile.dynamic == "indirect" and transposes and tile is moving:
            yield Finding("dynamic-access", f"{tile} cannot be a view from `indirect` in a transpose")
        if tile.dynamic == "indirect" and tile.dtype in _WIDE and tile is not dst:
            yield Finding("operand-dtype", f"{tile} is {tile.dtype}, but an `indirect` factor has 8 or 16 bits")
    if any(side for _, side in stationary.access.slots):
        yield Finding("dynamic-access", f"{stationary} takes a count from a register, but M must be a constant")


def _product_dtypes(call: Call, dst: Tile, stationary: Tile, moving: Tile) -> Findings:
    pair = {stationary.dtype, moving.dtype}
    if dst.dtype is types.BFLOAT16:
        yield from call.needs(Ability.BFLOAT16_PRODUCT, "multiply into float32, and cast with `nisa.tensor_copy`")
    elif dst.dtype is not types.FLOAT32:
        message = f"{dst} is {dst.dtype}, but a product is float32, or from trn3 on bfloat16"
        yield Finding("operand-dtype", message, OTHER_RESULT)
    for tile in (stationary, moving):
        if tile.dtype not in _FACTORS and tile.dtype in NUMBERS:
            yield Finding("operand-dtype", f"{tile} is {tile.dtype}, but must be {listed(_FACTORS)}")
    mixes_widths = (stationary.dtype in _WIDE) != (moving.dtype in _WIDE)
    if pair <= set(_FACTORS) and (mixes_widths or pair == {types.FLOAT8_E4M3, types.FLOAT8_E4M3FN}):
        yield Finding(
            "operand-dtype",
            f"{stationary} is {stationary.dtype} and {moving} is {moving.dtype}, a pair that the array cannot multiply",
            "cast one to the other's dtype with `nisa.tensor_copy`",
        )


def _double_row(call: Call, stationary: Tile, moving: Tile) -> Findings:
    yield from call.needs(Ability.DOUBLE_ROW)
    if call.option("is_transpose"):
        yield Finding("option-value", "`is_transpose` and `double_row` exclude each other")
    for tile in (stationary, moving):
        if tile.dtype not in _FLOAT8:
            yield Finding("operand-dtype", f"{tile} is {tile.dtype}, but `double_row` takes only float8")
        if tile.shape[1:2] != (2,):
            yield Finding("operand-shape", f"{tile} has shape {tile.shape}, but `double_row` needs (K, 2, ...)")


def _product_shapes(call: Call, depth: int) -> Findings:
    dst, stationary, moving = call["dst"], call["stationary"], call["moving"]
    rows, columns = stationary.free // depth, moving.free // depth
    if stationary.partitions != moving.partitions:
        yield Finding(
            "operand-partitions",
            f"{stationary} has shape {stationary.shape} and {moving} has {moving.shape}, "
            "but the product contracts over the partitions of both",
            "pass `stationary` as (K, M) and `moving` as (K, N): the result is `stationary.T @ moving`",
        )
    if rows > PARTITIONS:
        yield Finding("matmul-size", f"{stationary} has {rows} columns, but the array holds {PARTITIONS}")
    elif (dst.partitions, dst.free) != (rows, columns):
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but the product has {(rows, columns)}")
    size = dst.dtype.size if Ability.BFLOAT16_PRODUCT in call.device.abilities else types.FLOAT32.size
    if columns * size > call.device.matmul_result_bytes:
        limit = call.device.matmul_result_bytes // size
        help = f"split it into slices of at most {limit} columns, one matmul each"
        if able := [device for device in DEVICES if columns * dst.dtype.size <= device.matmul_result_bytes]:
            help += f"; {other_target(call.device, able[-1])}"
        yield Finding("matmul-size", f"{moving} has {columns} columns, but {call.device} takes at most {limit}", help)


def _tiling(call: Call, rows_only: bool) -> Findings:
    position, size = call.option("tile_position"), call.option("tile_size")
    if not position and not size:
        return
    dst, stationary, moving = call["dst"], call["stationary"], call["moving"]
    needed = (stationary.partitions, dst.partitions)
    if len(position) != 2 or len(size) != 2:
        fault = "both must be given, each as (rows, columns)"
    elif not set(size) <= set(_TILE_SIZES):
        fault = f"each size must be {listed(_TILE_SIZES)}"
    elif any(start % extent or not 0 <= start < PARTITIONS for start, extent in zip(position, size)):
        fault = f"each position must be a multiple of its size, below {PARTITIONS}"
    elif rows_only and size[1] != PARTITIONS:
        fault = f"this product takes no column tiling, so its tile is {PARTITIONS} columns wide"
    elif any(need > extent for need, extent in zip(needed, size)):
        fault = f"the product needs (K, M) = {needed}"
    elif (stationary.start, moving.start, dst.start) != (position[0], position[0], position[1]):
        fault = (
            f"the inputs must start at partition {position[0]} and the result at {position[1]}; "
            f"{stationary} starts at {stationary.start}, {moving} at {moving.start} and {dst} at {dst.start}"
        )
    elif any(position) and any(tile.dynamic == "indirect" for tile in call.tiles):
        fault = "a view from `indirect` needs the position (0, 0)"
    else:
        if QUADRANT in size:
            yield from call.needs(Ability.NARROW_TILING, "use tiles of 64")
        return
    yield Finding("matmul-tiling", f"`tile_position` is {position} and `tile_size` is {size}, but {fault}")


def _transposed_dtype(call: Call, dst: Tile, data: Tile) -> Findings:
    """An array without a transpose mode multiplies by the identity, and that gives float32."""
    if Ability.EXACT_TRANSPOSE in call.device.abilities:
        if dst.dtype is not data.dtype:
            message = (
                f"{dst} is {dst.dtype} and {data} is {data.dtype}, but on {call.device} a transpose keeps its dtype"
            )
            yield Finding("operand-dtype", message, f"transpose into {data.dtype}, and cast with `nisa.tensor_copy`")
    elif dst.dtype is data.dtype and dst.dtype.size < 4:
        yield from call.needs(Ability.EXACT_TRANSPOSE, "transpose into a float32 tile")
    elif dst.dtype not in (data.dtype, types.FLOAT32) or data.dtype not in NUMBERS:
        message = f"{dst} is {dst.dtype}, but on {call.device} the Tensor engine writes float32"
        yield Finding("operand-dtype", message, OTHER_RESULT)


def nc_transpose(call: Call) -> Findings:
    dst, data = call["dst"], call["data"]
    if engine_for(call.form, call.device) == "tensor":
        yield from _transposed_dtype(call, dst, data)
    else:
        yield from call.same_dtype(dst, data)
    transposed = (data.free, data.partitions)
    if (dst.partitions, dst.free) != transposed:
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {data} transposed has {transposed}")


def _scales(call: Call, scale: Tile, data: Tile) -> Findings:
    """Each quadrant of data keeps its scales in 4 of its own partitions."""
    rows = (data.partitions - 1) // QUADRANT * QUADRANT + _MX_SCALE_ROWS
    yield from call.free_size(scale, data.free, f"one for each of {data}")
    if scale.partitions < rows:
        yield Finding(
            "operand-shape",
            f"{scale} has {scale.partitions} partitions, but the scales of {data} lie in the first "
            f"{_MX_SCALE_ROWS} of each quadrant and so reach over {rows}",
        )
    starts = range(data.start, data.start + QUADRANT // 2, _MX_SCALE_ROWS)
    if scale.start not in starts:
        yield Finding("partition-start", f"{scale} starts at partition {scale.start}, but must at {listed(starts)}")
    for tile in (data, scale):
        if not is_contiguous(tile) and tile.dynamic != "indirect":
            yield Finding("pattern-rank", f"{tile} has gaps, but MX data and scales must be contiguous")


def nc_matmul_mx(call: Call) -> Findings:
    stationary = call["stationary"]
    yield from _product_shapes(call, 1)
    yield from _tiling(call, rows_only=True)
    if stationary.partitions not in _TILE_SIZES or stationary.free % 2:
        yield Finding(
            "operand-size",
            f"{stationary} has shape {stationary.shape}, but needs {listed(_TILE_SIZES)} partitions "
            "and an even number of columns",
        )
    for role in ("stationary", "moving"):
        data, scale = call[role], call[f"{role}_scale"]
        yield from _scales(call, scale, data)
        if (data.dynamic == "indirect") != (scale.dynamic == "indirect"):
            yield Finding("dynamic-access", f"{data} and {scale} must both be views from `indirect`, or neither")


def quantize_mx(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    packed = (src.partitions, src.free // MX_LANES)
    if src.partitions % QUADRANT or src.free % MX_LANES:
        yield Finding(
            "operand-size",
            f"{src} has shape {src.shape}, but needs a multiple of {QUADRANT} partitions and of {MX_LANES} columns",
        )
    elif (dst.partitions, dst.free) != packed:
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {src} packs into {packed}")
    else:
        yield from _scales(call, call["dst_scale"], dst)


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (nc_matmul, nc_transpose, nc_matmul_mx, quantize_mx)}
