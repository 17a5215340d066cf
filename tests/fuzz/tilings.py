"""Statements that unroll a Python loop over tiles, as real kernels do, so that buffers rotate."""

from fuzz.compute import ARITHMETIC, FUNCTIONS
from fuzz.views import find, read, write
from fuzz.writer import FLOATS, HBM, SBUF


def stream(w):
    """Load, change and store each tile. The tiles may overlap, and the output may be the input, shifted."""
    (rows, columns), trips = w.shape(), w.pick(3, 4, 5, 18)
    step, dtypes = w.pick(columns, columns, columns // 2, 0), (w.pick(*FLOATS),)
    source, target = (find(w, rows, step * trips + 2 * columns, dtypes, w.pick(HBM, HBM, SBUF)) for _ in range(2))
    other = find(w, rows, columns, FLOATS, SBUF, fits=lambda tile: not tile.pinned)

    def part(tensor, shift):
        return f"{tensor.name}[0:{rows}, nl.ds({step} * n + {shift}, {columns})]"

    new, carried = f"nl.ndarray(({rows}, {columns}), nl.{dtypes[0]})", f"{other.name}[0:{rows}, 0:{columns}]"
    first, second = w.name("t"), w.name("t")
    body = [f"{first} = {new}", f"nisa.dma_copy(dst={first}, src={part(source, 0)})"]
    body.append(f"{second} = {w.pick(new, first)}")
    changes = (
        f"nisa.activation(dst={second}, op=nl.{w.pick(*FUNCTIONS)}, data={first})",
        f"nisa.tensor_tensor(dst={second}, data1={first}, data2={carried}, op={w.pick(*ARITHMETIC)})",
        f"nisa.tensor_scalar(dst={second}, data={first}, op0=nl.add, operand0={w.pick('1.0', 'float(n)')})",
    )
    body.append(w.pick(*changes))
    epilogue = [f"nisa.dma_copy(dst={part(target, w.pick(0, 0, 1, columns))}, src={second})"]
    epilogue += [f"nisa.tensor_tensor(dst={carried}, data1={carried}, data2={first}, op=nl.add)"] * w.chance(0.4)
    w.random.shuffle(epilogue)
    _repeat(w, trips, body + epilogue)


def tiled_matmul(w):
    rows, depth, columns, trips = w.pick(4, 16), w.shape()[0], w.pick(8, 16, 512), w.between(2, 4)
    dtypes = (w.pick("float32", "bfloat16"),)
    left, right = (find(w, depth, width * trips, dtypes, HBM) for width in (rows, columns))
    total, tiles = w.allocate(rows, columns, "float32", "psum"), (w.name("t"), w.name("t"))
    body = [
        f"{tile} = nl.load({source.name}[0:{depth}, nl.ds({width} * n, {width})])"
        for tile, source, width in zip(tiles, (left, right), (rows, columns))
    ]
    _repeat(w, trips, [*body, f"nisa.nc_matmul(dst={total.name}, stationary={tiles[0]}, moving={tiles[1]})"])
    w.keep(total).can_accumulate = True


def large_matmuls(w):
    """Products large enough for the machine to share among threads, into a tile of two banks."""
    left, right = (w.fill(w.allocate(128, width, "bfloat16")).name for width in (128, 512))
    total, order = w.allocate(128, 1024, "float32", "psum"), w.pick("n // 3", "n % 2")
    body = [f"nisa.nc_matmul(dst={total.name}[:, nl.ds({order} * 512, 512)], stationary={left}, moving={right})"]
    changes = (f"memset(dst={left}[:, 0:4], value=2)", f"dma_copy(dst={right}[:, 0:128], src={left})")
    _repeat(w, 6, [*body, f"if n == {w.between(0, 5)}:", f"    nisa.{w.pick(*changes)}"])
    dst = write(w, 128, 8, FLOATS, SBUF, plain=True)
    w.call("tensor_copy", dst=dst, src=f"{total.name}[:, 508:516]")


def blocks(w):
    """A tensor taller than SBUF, folded by a grid and moved in one DMA."""
    rows, columns, shape = 160, w.pick(4, 8), "tile_shape=(80, 4)"
    source, target = (f"nl.tiles({w.table(rows, columns, 'float32').name}, {shape})" for _ in range(2))
    grid = w.assign("grid", f"nl.tiles(nl.ndarray(({rows}, {columns}), nl.float32), {shape})")
    w.call("dma_copy", dst=f"{grid}.data", src=f"{source}.data")
    other = read(w, 80, 4, FLOATS)
    w.call("tensor_tensor", dst=f"{grid}[1, 0].data", data1=f"{grid}[0, -1].data", data2=other, op="nl.add")
    w.call("dma_copy", dst=f"{target}.data", src=f"{grid}.data")


def _repeat(w, trips, lines):
    ordered = w.chance(0.15)
    if ordered:
        w.emit("with nl.no_reorder():")
    for line in (f"for n in range({trips}):", *(f"    {line}" for line in lines)):
        w.emit("    " * ordered + line)


STATEMENTS = {stream: 3, tiled_matmul: 2, large_matmuls: 0.5, blocks: 1}
