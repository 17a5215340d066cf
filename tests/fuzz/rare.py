"""Statements for instructions that have strict operand requirements or need a newer target."""

from fuzz.views import any_scalar, count, find, read, vec, write
from fuzz.writer import FLOATS, MAX_TRIPS, NUMBERS, SBUF

F32 = ("float32",)


def _indices(w, limit, rows, columns, dtype):
    tile = w.allocate(rows, columns, dtype).name
    w.call("dma_copy", dst=tile, src=w.argument("at", f"rng.integers(0, {limit}, ({rows}, {columns}), np.{dtype})"))
    return tile


def activation_reduce(w):
    rows, columns = w.heights[0], w.shape()[1]
    data, result = read(w, rows, columns, at_zero=True), vec(w, rows, at_zero=True)
    dst = write(w, rows, columns, FLOATS, at_zero=True, avoid=[result.tensor])
    w.call("activation_reduce", dst=dst, op="nl.tanh", data=data, reduce_op="nl.add", reduce_res=result)
    w.accumulators["scalar"] = "add"


def local_gather(w):
    source, index = read(w, 16, 8, NUMBERS, SBUF), _indices(w, 8, 16, 1, "uint16")
    w.call("local_gather", dst=write(w, 16, 16, (source.dtype,), SBUF), src_buffer=source, index=index)


def sequence_bounds(w):
    ids, bounds = _indices(w, 3, 1, 8, "int32"), w.keep(w.allocate(1, 16, "int32"))
    w.call("sequence_bounds", dst=f"{bounds.name}.reshape((1, 2, 8))", segment_ids=ids)


def counted(w):
    """A compute instruction whose number of columns is in a register."""
    rows, register = w.shape()[0], w.assign("r", "nisa.register_alloc()")
    w.emit(f"nisa.register_load({register}, {count(w)})")
    tiles = [find(w, rows, MAX_TRIPS, FLOATS, SBUF, fits=lambda tile: not tile.pinned) for _ in range(2)]
    dst, data = (f"{tile.name}.ap([[{tile.columns}, {rows}], [1, {register}]])" for tile in tiles)
    w.call("tensor_scalar", dst=dst, data=data, op0="nl.add", operand0=1.0)


def composite(w):
    """A function of `nki.language`, which makes tiles of its own."""
    rows, columns = w.shape()
    data = read(w, rows, columns, F32, SBUF, plain=True)
    value = w.pick("softmax({0})", "sin({0})", "floor({0})", "where(nl.greater({0}, 0.5), {0}, nl.square({0}))")
    w.call("tensor_copy", dst=write(w, rows, columns), src="nl." + value.format(data))
    w.accumulators.clear()


def device_print(w):
    """Every route must print the same values."""
    value = any_scalar(w).name if w.chance(0.3) else read(w, 1, 4, NUMBERS, SBUF, plain=True)
    w.emit(f'nl.device_print("{w.name("printed")}", {value})')


def range_select(w):
    rows, columns = w.shape()
    data, low, high = read(w, rows, columns, FLOATS), vec(w, rows), vec(w, rows)
    bounds = {"comp_op0": "nl.greater", "comp_op1": "nl.greater_equal", "bound0": low, "bound1": high}
    w.call("range_select", dst=write(w, rows, columns, F32), on_true_tile=data, **bounds)
    w.accumulators.pop("vector", None)


def topk(w):
    """Both this and `nonzero` leave part of their outputs as they were."""
    src = w.fill(w.allocate(16, 4, "bfloat16")).name
    values, places = (read(w, 16, 8, (dtype,), SBUF, plain=True) for dtype in ("bfloat16", "uint32"))
    w.call("topk", val_dst=values, idx_dst=places, src=src, n=64, sorted=True)


def nonzero(w):
    w.call("nonzero_with_count", src=read(w, 16, 8, F32, SBUF), dst=read(w, 16, 9, ("int32",), SBUF))


def generator_state(w):
    state = read(w, w.shape()[0], 6, ("uint32",), SBUF, plain=True, at_zero=True)
    w.call("rand_set_state", src_seeds=state) if w.chance(0.5) else w.call("rand_get_state", dst=state)


def rand2(w):
    w.call("rand2", dst=write(w, *w.shape(), FLOATS), min=-1.0, max=2.0)


def activate2(w):
    rows, columns = w.shape()
    data, stages = read(w, rows, columns), {"op0": "nl.multiply", "imm0": vec(w, rows), "op1": "nl.add", "imm1": 0.5}
    w.call("activate2", dst=write(w, rows, columns), op=w.pick("nl.silu", "nl.exp"), data=data, **stages)


def indirect(w):
    source, index = read(w, 16, 8, FLOATS, SBUF, plain=True, at_zero=True), _indices(w, 8, 16, 1, "uint16")
    w.call("tensor_copy", dst=write(w, 16, 12, FLOATS, at_zero=True), src=f"{source}.indirect({index}, num_elem=12)")


def microscaling(w):
    src = read(w, 32, 16, ("bfloat16",), SBUF, plain=True, at_zero=True)
    data, scale = w.allocate(32, 4, "float8_e4m3fn_x4").name, w.allocate(4, 4, "uint8").name
    w.call("quantize_mx", dst=data, src=src, dst_scale=scale)
    dst = w.keep(w.allocate(4, 4, "float32", "psum")).name
    w.call("nc_matmul_mx", dst=dst, stationary=data, moving=data, stationary_scale=scale, moving_scale=scale)


_BY_GENERATION = {
    2: (activation_reduce, local_gather, sequence_bounds, counted, composite, device_print),
    3: (range_select, topk, nonzero, generator_state),
    4: (rand2, activate2, indirect, microscaling),
}


def rare(w):
    w.pick(*(statement for since, some in _BY_GENERATION.items() if since <= w.generation for statement in some))(w)


STATEMENTS = {rare: 6}
