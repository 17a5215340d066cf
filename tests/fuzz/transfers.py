"""Statements that move data by DMA, or talk to the other core."""

from math import prod

from fuzz.views import any_scalar, count, find, index, read, transferred, write
from fuzz.writer import FLOATS, HBM, MAX_TRIPS, NUMBERS, SBUF


def _mode(w, src, dst, moving=False):
    modes = [None, None, "swdge", *["none"] * (not moving), *["hwdge"] * 2 * (w.generation > 2 and src == dst)]
    mode = w.pick(*modes)
    engine = w.pick(None, "nisa.engine.sync", "nisa.engine.scalar") if mode == "hwdge" else None
    return {"dge_mode": mode and f"nisa.dge_mode.{mode}", "engine": engine}


def dma(w):
    """A DMA between two different tensors. They must differ, because the parts of a transfer are unordered."""
    shape, (source, target) = w.shape(), w.pick((HBM, SBUF), (HBM, SBUF), (SBUF, HBM), (SBUF, SBUF), (HBM, HBM))
    moving = w.pick(None, None, None, "src", "dst")
    src = transferred(w, *shape, NUMBERS, source, moving=moving == "src")
    dtypes = NUMBERS if w.chance(0.3) else (src.dtype,)
    dst = transferred(w, *shape, dtypes, target, written=True, avoid=[src], moving=moving == "dst")
    add = "nl.add" if w.chance(0.15) else None
    w.call("dma_copy", dst=dst, src=src, dst_rmw_op=add, **_mode(w, src.dtype, dst.dtype, moving))


def reshaping(w):
    """A DMA whose sides agree only in their number of elements, with more dims in HBM than one instruction holds."""
    counts = [w.pick(2, 2, 3, 4) for _ in range(w.between(3, 5))]
    rows = prod(counts[: w.between(0, 3)]) if w.chance(0.6) else w.pick(*counts)
    tile = transferred(w, rows, prod(counts) // rows, NUMBERS, SBUF, written=True)
    pattern, extent = [], 1
    for number in counts:
        pattern.append([extent + w.between(0, 1), number])
        extent += pattern[-1][0] * (number - 1)
    w.random.shuffle(pattern)
    table, kind = find(w, 4, extent, (tile.dtype,), HBM), w.pick("static", "scalar", "scalar", "vector")
    offset, mode = "", _mode(w, tile.dtype, tile.dtype, kind == "scalar")
    if kind == "scalar":
        offset = f", scalar_offset={index(w, table.rows - 1, wide=True)}"
    elif kind == "vector":
        values = f"rng.choice({table.rows}, ({pattern[0][1]}, 1), replace=False).astype(np.uint32)"
        offset, mode = f", vector_offset=nl.load({w.argument('at', values)})", {}
    dst, src = w.random.sample([tile, f"{table.name}.ap({pattern}{offset})"], 2)
    options = w.pick({}, {"dst_rmw_op": "nl.add"}, {"oob_mode": "nisa.oob_mode.skip"} if kind == "vector" else {})
    w.call("dma_copy", dst=dst, src=src, **options, **mode)


def same_tensor(w):
    """A DMA from the even columns of a tensor to its odd ones."""
    rows, columns = w.shape()
    name = find(w, rows, 2 * columns, NUMBERS, w.pick(SBUF, HBM)).name
    w.call("dma_copy", dst=f"{name}[0:{rows}, 1:{2 * columns}:2]", src=f"{name}[0:{rows}, 0:{2 * columns}:2]")


def explicit_dependence(w):
    """A `depends_on` edge between instructions that need no data dependence."""
    source = transferred(w, 1, 4, NUMBERS, HBM)
    earlier = w.assign("op", f"nisa.dma_copy(dst={transferred(w, 1, 4, NUMBERS, SBUF, written=True)}, src={source})")
    dst, kind = read(w, *w.shape(), written=True), w.pick("runtime", "schedule")
    w.emit(f"nisa.memset(dst={dst}, value=1).depends_on({earlier}, kind=nisa.dependency.{kind})")


def skipping(w):
    """A DMA at a scalar offset that may lie far outside its tensor."""
    rows, columns = w.shape()
    table, tile = find(w, rows, columns, NUMBERS, HBM), transferred(w, rows, columns, NUMBERS, SBUF, written=True)
    offset = f"{any_scalar(w).name} % 2 * {w.pick(1 << 20, -(1 << 20))}"
    far = f"{table.name}.ap({[[table.columns, rows], [1, columns]]}, scalar_offset={offset})"
    dst, src = w.random.sample([tile, far], 2)
    w.call("dma_copy", dst=dst, src=src, oob_mode="nisa.oob_mode.skip")


def dma_compute(w):
    shape = w.shape()
    sources = [transferred(w, *shape, NUMBERS, w.pick(SBUF, HBM)) for _ in range(w.between(1, 3))]
    dst = transferred(w, *shape, NUMBERS, w.pick(SBUF, HBM), written=True, avoid=sources)
    w.call("dma_compute", dst=dst, srcs=f"[{', '.join(map(str, sources))}]", reduce_op="nl.add")


def dma_transpose(w):
    rows, columns = w.shape()
    source = find(w, rows, columns, FLOATS, w.pick(SBUF if w.generation > 2 else HBM, HBM))
    dst = write(w, columns, rows, (source.dtype,), SBUF, plain=True, avoid=[source])
    w.call("dma_transpose", dst=dst, src=f"{source.name}[0:{rows}, 0:{columns}]")


def indexed(w):
    """A gather or a scatter, by each instruction that has one."""
    rows, columns = w.shape()
    table, kind = find(w, rows, columns, NUMBERS, HBM), w.pick("gather", "gather", "scatter", "add", "repeats")
    skip = kind in ("gather", "scatter") and w.chance(0.4)
    unique = kind in ("scatter", "add")
    values = f"rng.choice({table.rows}, ({rows}, 1), replace={not unique})"
    values = f"np.where(rng.random(({rows}, 1)) < 0.3, 1 << 20, {values})" if skip else values
    indices = w.allocate(rows, 1, w.pick("uint32", "int32"))
    w.call("dma_copy", dst=indices.name, src=w.argument("at", f"{values}.astype(np.{indices.dtype})"))
    pattern, start = [[table.columns, rows], [1, columns]], w.between(0, table.columns - columns)
    chosen = w.assign("rows", f"{table.name}.ap({pattern}, offset={start}, vector_offset={indices.name})")
    tile = read(w, rows, columns, (table.dtype,), SBUF, plain=True)
    mode = "nisa.oob_mode.skip" if skip else None
    if kind == "gather":
        w.call("dma_copy", dst=tile, src=chosen, oob_mode=mode)
    elif kind == "scatter":
        w.call("dma_copy", dst=chosen, src=tile, oob_mode=mode)
    elif kind == "repeats":
        w.call("dma_copy", dst=chosen, src=tile, dst_rmw_op="nl.add", dge_mode="nisa.dge_mode.none")
    else:
        dst, other = w.pick((chosen, tile), (tile, chosen))
        w.call("dma_compute", dst=dst, srcs=f"[{dst}, {other}]", reduce_op="nl.add")
    if w.chance(0.5):
        w.call("memset", dst=indices.name, value=0)


def counted(w):
    """A DMA whose number of rows is in a register."""
    columns, register = w.shape()[1], w.assign("r", "nisa.register_alloc()")
    w.emit(f"nisa.register_load({register}, {count(w)})")
    table = find(w, MAX_TRIPS, columns, NUMBERS, HBM)
    tile = find(w, MAX_TRIPS, columns, (table.dtype,), SBUF)
    inner = w.pick(f"[1, {columns}]", "[2, 2], [1, 2]", "[1, 2], [2, 2]") if columns >= 4 else f"[1, {columns}]"
    sides = [f"{side.name}.ap([[{side.columns}, {register}], {inner}])" for side in (table, tile)]
    w.random.shuffle(sides)
    w.call("dma_copy", dst=sides[0], src=sides[1])


def other_core(w):
    if w.lnc == 1:
        return
    (rows, columns), kind = w.shape(), w.pick("swap", "swap", "combine", "barrier", "alone")
    src = read(w, rows, columns, FLOATS, SBUF, plain=True)
    if kind == "alone":
        dst = read(w, rows, columns, FLOATS, SBUF)
        w.emit(f"if me == {w.between(0, 1)}:")
        w.emit(f"    nisa.tensor_tensor(dst={dst}, data1={dst}, data2={src}, op=nl.add)")
        return
    dst = write(w, rows, columns, (src.dtype,), SBUF, plain=True, avoid=[src.tensor])
    ranks = {"send_to_rank": "1 - me", "recv_from_rank": "1 - me"}
    if kind == "swap":
        engine = w.pick(None, "nisa.dma_engine.gpsimd_dma")
        w.call("sendrecv", src=src, dst=dst, **ranks, pipe_id=w.between(0, 1), dma_engine=engine)
    elif kind == "combine":
        w.call("sendrecv_compute", src=src, dst=dst, **ranks, reduce_op=w.pick("nl.add", "nl.maximum"))
    else:
        shared = w.name("shared")
        w.prologue.append(f"{shared} = nl.ndarray((2, {rows}, {columns}), nl.{src.dtype}, nl.shared_hbm)")
        barrier = {"data": shared, "cores": (0, 1), "engine": w.pick(None, "nisa.engine.vector", "nisa.engine.sync")}
        w.call("dma_copy", dst=f"{shared}[me]", src=src)
        w.call("core_barrier", **barrier)
        w.call("dma_copy", dst=dst, src=f"{shared}[1 - me]")
        if len(w.scopes) > 1:
            w.call("core_barrier", **barrier)


STATEMENTS = {
    dma: 12,
    reshaping: 3,
    skipping: 1,
    same_tensor: 1,
    explicit_dependence: 1,
    dma_compute: 2,
    dma_transpose: 1,
    indexed: 4,
    counted: 1,
    other_core: 6,
}
