"""Statements that allocate, move data by DMA, or talk to the other core."""

from math import prod

from fuzz.compute import products
from fuzz.views import any_scalar, count, find, index, read, transferred, write
from fuzz.writer import FLOATS, HBM, MOST_TRIPS, NUMBERS, SBUF
from nki_compiler.target.devices import PSUM_BANK_BYTES
from nki_compiler.target.dtypes import dtype_named

LARGE_TILE_BYTES = (16_000, 28_000, 36_000, 36_000)


def _mode(w, src, dst, moving=False):
    modes = [None, None, "swdge", *["none"] * (not moving), *["hwdge"] * 2 * (w.generation > 2 and src == dst)]
    mode = w.pick(*modes)
    engine = w.pick(None, "nisa.engine.sync", "nisa.engine.scalar") if mode == "hwdge" else None
    return {"dge_mode": mode and f"nisa.dge_mode.{mode}", "engine": engine}


def dma(w):
    """Its source and its destination never share a tensor: the parts of a transfer have no order."""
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
    pattern, reach = [], 1
    for number in counts:
        pattern.append([reach + w.between(0, 1), number])
        reach += pattern[-1][0] * (number - 1)
    w.random.shuffle(pattern)
    table, moving = find(w, 1, reach, (tile.dtype,), HBM), w.chance(0.5)
    offset = f", scalar_offset={index(w, table.rows - 1, wide=True)}" if moving else ""
    dst, src = w.random.sample([tile, f"{table.name}.ap({pattern}{offset})"], 2)
    add = w.pick(None, None, "nl.add")
    w.call("dma_copy", dst=dst, src=src, dst_rmw_op=add, **_mode(w, tile.dtype, tile.dtype, moving))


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
    source = find(w, rows, columns, FLOATS, w.pick(SBUF, HBM))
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
    table = find(w, MOST_TRIPS, columns, NUMBERS, HBM)
    tile = find(w, MOST_TRIPS, columns, (table.dtype,), SBUF)
    sides = [f"{side.name}.ap([[{side.columns}, {register}], [1, {columns}]])" for side in (table, tile)]
    w.random.shuffle(sides)
    w.call("dma_copy", dst=sides[0], src=sides[1])


def scratch(w):
    rows, columns = w.shape()
    src = transferred(w, rows, 2 * columns, NUMBERS, SBUF)
    tensor = w.allocate(rows, 2 * columns, src.dtype, "hbm")
    w.call("dma_copy", dst=w.keep(tensor).name, src=src)


def retire(w):
    if w.scopes[-1].tensors:
        w.retire(w.pick(*w.scopes[-1].tensors))


def pinned(w):
    """A tile at a fixed address, which ends the lives of those that it lies over."""
    rows, columns = w.shape()
    if w.chance(0.3):
        memory, dtype, rows, columns, address = (
            "psum",
            "float32",
            min(rows, 16),
            16,
            (0, PSUM_BANK_BYTES * w.pick(0, 1)),
        )
    else:
        partition = w.pick(0, 32, 64) if rows <= 32 else 0
        memory, dtype, columns, address = "sbuf", w.pick(*NUMBERS), 2 * columns, (partition, 32 * w.between(0, 6))
    size = columns * dtype_named(dtype).size
    covered = [
        tensor
        for tensor in w.tensors()
        if tensor.pinned and tensor.memory == memory
        if -size < address[1] - tensor.pinned[1] < tensor.bytes and -rows < address[0] - tensor.pinned[0] < tensor.rows
    ]
    if all(tensor in w.scopes[-1].tensors for tensor in covered):  # the next trip needs those of outer scopes
        for tensor in covered:
            w.retire(tensor)
        tile = w.allocate(rows, columns, dtype, memory, address)
        products(w, tile) if memory == "psum" else w.fill(tile)


def pressure(w):
    """Nearly as many live bytes a partition as SBUF has, or more. The tiles have few partitions, to be quick."""
    wanted = w.device.sbuf_usable_bytes * w.pick(0.6, 0.95, 1.1, 1.4)
    while sum(tensor.bytes for tensor in w.tensors() if tensor.memory == "sbuf") < wanted:
        dtype, size = w.pick("float32", "float32", "int32", "uint8"), w.pick(*LARGE_TILE_BYTES)
        w.fill(w.allocate(min(4, *w.heights), size // dtype_named(dtype).size, dtype))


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
        meeting = {"data": shared, "cores": (0, 1), "engine": w.pick(None, "nisa.engine.vector", "nisa.engine.sync")}
        w.call("dma_copy", dst=f"{shared}[me]", src=src)
        w.call("core_barrier", **meeting)
        w.call("dma_copy", dst=dst, src=f"{shared}[1 - me]")
        if len(w.scopes) > 1:
            w.call("core_barrier", **meeting)


STATEMENTS = {
    dma: 12,
    reshaping: 3,
    skipping: 1,
    dma_compute: 2,
    dma_transpose: 1,
    indexed: 4,
    counted: 1,
    scratch: 1,
    retire: 5,
    pinned: 3,
    pressure: 2,
    other_core: 6,
}
