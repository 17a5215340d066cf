"""Statements for the four compute engines. Each emits a few instructions, and creates any operands that are missing."""

from itertools import pairwise

from fuzz.views import read, vec, write
from fuzz.writer import FLOATS, INTEGERS, NUMBERS, ON_CHIP, SBUF

F32 = ("float32",)
ARITHMETIC = ("nl.add", "nl.add", "nl.subtract", "nl.subtract", "nl.multiply", "nl.maximum", "nl.minimum")
BITWISE = ("nl.bitwise_xor", "nl.bitwise_xor", "nl.bitwise_or", "nl.bitwise_and")
FUNCTIONS = ("copy", "copy", "abs", "relu", "tanh", "sigmoid", "silu", "gelu", "softplus", "erf", "exp", "square")


def _constant(w):
    return w.pick(0.5, -1.0, 1.25, 2.0, -0.75, 3.0)


def _constant_or_vec(w, rows, **how):
    return _constant(w) if w.chance(0.6) else vec(w, rows, **how)


def _engine(w, *names):
    """A random `engine` parameter, and the memories that the engine can access."""
    name = w.pick(None, *names)
    return name and f"nisa.engine.{name}", SBUF if name == "gpsimd" else ON_CHIP


def _memories_for_second_input(view):
    """The memories that a second input may be in. At most one input may be in PSUM."""
    return SBUF if view.tensor.memory == "psum" else ON_CHIP


def copy(w):
    shape, (engine, memories) = w.shape(), _engine(w, "vector", "gpsimd", *["scalar"] * (w.generation > 2))
    src = read(w, *shape, NUMBERS, memories)
    w.call("tensor_copy", dst=write(w, *shape, NUMBERS, memories), src=src, engine=engine)


def memset(w):
    engine, memories = _engine(w, "vector", "gpsimd")
    w.call("memset", dst=write(w, *w.shape(), NUMBERS, memories), value=w.between(0, 9), engine=engine)


def iota(w):
    rows, columns = w.shape()
    dst = write(w, rows, columns, NUMBERS, SBUF)
    w.call("iota", dst=dst, pattern=[[w.between(-2, 3), columns]], offset=w.between(0, 9), channel_multiplier=2)


def tensor_tensor(w):
    shape = w.shape()
    if w.chance(0.25):
        dtypes = (w.pick(*INTEGERS),)
        first, second = (read(w, *shape, dtypes, SBUF) for _ in range(2))
        op = w.pick(*BITWISE, "nl.add", "nl.subtract", "nl.multiply")
        w.call("tensor_tensor", dst=write(w, *shape, dtypes, SBUF), data1=first, data2=second, op=op)
        return
    first = read(w, *shape)
    second = read(w, *shape, FLOATS, _memories_for_second_input(first))
    dst = write(w, *shape)
    w.call("tensor_tensor", dst=dst, data1=first, data2=second, op=w.pick(*ARITHMETIC, "nl.greater"))


def tensor_scalar(w):
    (rows, columns), (engine, memories) = w.shape(), _engine(w, "vector", *["scalar", "gpsimd"] * (w.generation > 2))
    data, operand0, operand1 = read(w, rows, columns, NUMBERS, memories), *(_constant_or_vec(w, rows) for _ in "01")
    stages = {"op0": "nl.multiply", "operand0": operand0, "op1": "nl.add", "operand1": operand1}
    if engine == "nisa.engine.vector":
        stages |= {"op0": w.pick(*ARITHMETIC), "op1": w.pick(*ARITHMETIC), "reverse0": w.pick(None, True)}
    w.call("tensor_scalar", dst=write(w, rows, columns, NUMBERS, memories), data=data, **stages, engine=engine)


def activation(w):
    rows, columns = w.shape()
    data, scale, bias = read(w, rows, columns), _constant_or_vec(w, rows), vec(w, rows) if w.chance(0.4) else None
    dst, function = write(w, rows, columns), w.pick(*FUNCTIONS)
    if bias and function == "copy" and w.generation == 2:
        bias = 0.5
    w.call("activation", dst=dst, op=f"nl.{function}", data=data, bias=bias, scale=scale)


def _accumulating(w, engine, op, columns, dtypes=FLOATS):
    """The outputs and the command of an instruction that uses its engine's accumulator, always on the same lanes."""
    rows, command = w.heights[0], w.pick("reset_reduce", *["reduce"] * 3 * (w.accumulators.get(engine) == op))
    w.accumulators[engine] = op
    result = vec(w, rows, at_zero=True) if w.chance(0.7) else None
    dst = write(w, rows, columns, dtypes, at_zero=True, avoid=[result and result.tensor])
    return {"dst": dst, "reduce_op": f"nl.{op}", "reduce_cmd": f"nisa.reduce_cmd.{command}", "reduce_res": result}


def scalar_accumulator(w):
    columns = w.shape()[1]
    data = read(w, w.heights[0], columns, at_zero=True)
    w.call("activation", **_accumulating(w, "scalar", "add", columns), op=f"nl.{w.pick(*FUNCTIONS)}", data=data)


def vector_accumulator(w):
    rows, columns = w.heights[0], w.shape()[1]
    data = read(w, rows, columns, FLOATS, at_zero=True)
    operand = _constant_or_vec(w, rows, at_zero=True)
    kind = w.pick("reduce", "reduce", "both", "select", *["exponential"] * (w.generation > 3))
    if kind == "reduce":
        outputs = _accumulating(w, "vector", w.pick("add", "maximum"), columns)
        w.call("tensor_scalar_reduce", **outputs, data=data, op0=w.pick(*ARITHMETIC), operand0=operand)
    elif kind == "both":
        other = read(w, rows, columns, FLOATS, SBUF, at_zero=True)
        stages = {"op0": w.pick(*ARITHMETIC), "operand0": operand, "op1": w.pick(*ARITHMETIC), "operand1": other}
        w.call("scalar_tensor_tensor", **_accumulating(w, "vector", "add", columns), data=data, **stages)
    elif kind == "select":
        predicate = read(w, rows, columns, ("uint8", "uint16"), SBUF, at_zero=True)
        outputs = _accumulating(w, "vector", "maximum", columns)
        w.call("select_reduce", **outputs, predicate=predicate, on_true=data, on_false=operand)
    else:
        w.call("exponential", **_accumulating(w, "vector", "add", columns) | {"reduce_op": None}, src=data)


def reduce(w):
    rows, columns = w.shape()
    if w.chance(0.25):
        data = read(w, rows, columns, FLOATS, SBUF)
        dst = write(w, 1, columns, FLOATS, SBUF)
        w.call("tensor_partition_reduce", dst=dst, op=w.pick("nl.add", "nl.maximum"), data=data)
        return
    data, op = read(w, rows, columns, plain=True), w.pick("nl.add", "nl.add", "nl.maximum", "nl.minimum")
    w.call("tensor_reduce", dst=write(w, rows, 1, plain=True), op=op, data=data, axis=1, negate=w.pick(None, True))


def scan(w):
    rows, columns = w.shape()
    first = read(w, rows, columns, FLOATS)
    if w.chance(0.4):
        w.accumulators.pop("vector", None)
        dst = write(w, rows, columns, FLOATS)
        w.call("tensor_scalar_cumulative", dst=dst, src=first, op0="nl.multiply", op1="nl.add", imm0=_constant(w))
        return
    second, initial = read(w, rows, columns, FLOATS, _memories_for_second_input(first)), _constant_or_vec(w, rows)
    ops = {"op0": w.pick(*ARITHMETIC), "op1": "nl.add"}
    w.call("tensor_tensor_scan", dst=write(w, rows, columns), data0=first, data1=second, initial=initial, **ops)


def select(w):
    rows, columns = w.shape()
    src = read(w, rows, columns, NUMBERS, SBUF)
    if w.chance(0.4):
        where = {"pattern": [[1, columns]], "channel_multiplier": -1, "cmp_op": "nl.greater_equal"}
        w.call(
            "affine_select", dst=write(w, rows, columns, FLOATS, SBUF), on_true_tile=src, on_false_value=1.0, **where
        )
        return
    values, predicate = read(w, rows, columns), w.allocate(rows, columns, "uint8")
    w.call("tensor_scalar", dst=predicate.name, data=values, op0="nl.greater", operand0=0.5)
    dst = read(w, rows, columns, (src.dtype,), written=True)
    w.call("tensor_copy_predicated", dst=dst, src=src, predicate=predicate.name)


def statistics(w):
    rows, kind = w.shape()[0], w.pick("max8", "find", "replace", "bn", "reciprocal")
    data = read(w, rows, 12, F32, SBUF)
    if kind == "reciprocal":
        w.call("reciprocal", dst=write(w, rows, 12, FLOATS), data=data)
    elif kind == "bn":
        stats = write(w, rows, 6, F32)
        w.call("bn_stats", dst=stats, data=data)
        w.call("bn_aggr", dst=write(w, rows, 2, F32), data=stats)
    else:
        largest = write(w, rows, 8, F32, SBUF, avoid=[data.tensor])
        w.call("max8", dst=largest, src=data)
        if kind == "find":
            w.call("nc_find_index8", dst=write(w, rows, 8, ("uint32", "uint16"), SBUF), data=data, vals=largest)
        elif kind == "replace":
            w.call("nc_match_replace8", dst=write(w, rows, 12, F32, SBUF), data=data, vals=largest, imm=-3.0)


def shuffle(w):
    rows, columns = w.shape()
    if w.chance(0.5):
        src, mask = read(w, 32, columns), [w.pick(255, *range(32)) for _ in range(32)]
        w.call("nc_stream_shuffle", dst=read(w, 32, columns, (src.dtype,), written=True), src=src, shuffle_mask=mask)
        return
    picks = w.pick(3, 8, 8, 520)
    data, indices = read(w, rows, columns, NUMBERS, SBUF), w.allocate(rows, picks, "uint32").name
    w.call("dma_copy", dst=indices, src=w.argument("at", f"rng.integers(0, {columns}, ({rows}, {picks}), np.uint32)"))
    w.call("nc_n_gather", dst=write(w, rows, picks, (data.dtype,), SBUF), data=data, indices=indices)


def randomness(w):
    shape, kind = w.shape(), w.pick("seed", "bits", "bits", "dropout")
    if kind == "seed":
        w.call("set_rng_seed", src_seeds=vec(w, 1, ("uint32", "int32")))
    elif kind == "bits":
        engine = w.pick(None, *["nisa.engine.gpsimd"] * (w.generation > 2))
        w.call("rng", dst=write(w, *shape, ("uint8", "int8"), SBUF), engine=engine)
    else:
        data = read(w, *shape, FLOATS)
        w.call("dropout", dst=write(w, *shape, (data.dtype,)), data=data, prob=0.25)


def transpose(w):
    rows, columns = w.shape()
    if rows <= 32 and w.chance(0.5):
        data = read(w, rows, columns, FLOATS)
        dst = write(w, columns, rows, (data.dtype,), plain=True)
        w.call("nc_transpose", dst=dst, data=data, engine="nisa.engine.vector")
        return
    data = read(w, rows, columns, FLOATS, SBUF, at_zero=True, plain=True)
    dst = w.keep(w.allocate(columns, rows, data.dtype if w.generation > 2 else "float32", "psum"))
    w.call("nc_transpose", dst=dst.name, data=data, engine="nisa.engine.tensor")


def one_matmul(w, tile, start, end, accumulate):
    """One matmul into some columns of a PSUM tile."""
    depth, dtypes = w.shape()[0], w.pick(F32, ("bfloat16",), ("bfloat16", "float16"))
    stationary = read(w, depth, tile.rows, dtypes, SBUF, at_zero=True, plain=True)
    moving = read(w, depth, end - start, (stationary.dtype,), SBUF, at_zero=True, plain=w.chance(0.5))
    w.call(
        "nc_matmul", dst=f"{tile.name}[:, {start}:{end}]", stationary=stationary, moving=moving, accumulate=accumulate
    )


def fill_with_matmuls(w, tile):
    """Write all of a new PSUM tile with matmuls whose destinations overlap in part."""
    cuts = sorted({0, tile.columns, *(w.between(0, tile.columns) for _ in range(w.pick(0, 1, 2)))})
    spans = [(w.between(0, start), w.between(end, tile.columns)) for start, end in pairwise(cuts)]
    w.random.shuffle(spans)
    for start, end in spans:
        one_matmul(w, tile, start, end, w.pick(None, None, None, False))
    tile.can_accumulate = True
    w.keep(tile)


def matmul(w):
    open_tiles = [tensor for tensor in w.tensors() if tensor.can_accumulate]
    if open_tiles and w.chance(0.6):
        tile = w.pick(*open_tiles)
        start = w.between(0, tile.columns - 1)
        one_matmul(w, tile, start, w.between(start + 1, tile.columns), w.pick(None, True, False))
    else:
        fill_with_matmuls(w, w.allocate(min(w.shape()[0], w.pick(16, 16, 128)), w.pick(8, 16, 32), "float32", "psum"))


STATEMENTS = {
    copy: 5,
    memset: 1,
    iota: 1,
    tensor_tensor: 6,
    tensor_scalar: 4,
    activation: 4,
    scalar_accumulator: 3,
    vector_accumulator: 3,
    reduce: 2,
    scan: 1,
    select: 2,
    statistics: 1,
    shuffle: 1,
    randomness: 1,
    transpose: 2,
    matmul: 6,
}
"""The weight of each statement."""
