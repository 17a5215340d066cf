"""Statements that allocate and retire tensors, to exercise the allocator."""

from fuzz.compute import fill_with_matmuls
from fuzz.views import LARGE_STEP, read, transferred, write
from fuzz.writer import FLOATS, NUMBERS, SBUF, Tensor
from nki_compiler.target.devices import PSUM_BANK_BYTES
from nki_compiler.target.dtypes import dtype_named

LARGE_TILE_BYTES = (16_000, 28_000, 36_000, 36_000)


def scratch(w):
    rows, columns = w.shape()
    src = transferred(w, rows, 2 * columns, NUMBERS, SBUF)
    tensor = w.allocate(rows, 2 * columns, src.dtype, "hbm")
    w.call("dma_copy", dst=w.keep(tensor).name, src=src)


def retire(w):
    if w.scopes[-1].tensors:
        w.retire(w.pick(*w.scopes[-1].tensors))


def pinned(w):
    """Allocate a tile at a fixed address, and retire the tiles that it overlaps."""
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
    if all(tensor in w.scopes[-1].tensors for tensor in covered):  # The next trip needs the outer scopes' tensors.
        for tensor in covered:
            w.retire(tensor)
        tile = w.allocate(rows, columns, dtype, memory, address)
        fill_with_matmuls(w, tile) if memory == "psum" else w.fill(tile)


def pressure(w):
    """Allocate tiles until SBUF is nearly full or overfull. They have few partitions, so that they run quickly."""
    wanted = w.device.sbuf_usable_bytes * w.pick(0.6, 0.95, 1.1, 1.4)
    while sum(tensor.bytes for tensor in w.tensors() if tensor.memory == "sbuf") < wanted:
        dtype, size = w.pick("float32", "float32", "int32", "uint8"), w.pick(*LARGE_TILE_BYTES)
        w.fill(w.allocate(min(4, *w.heights), size // dtype_named(dtype).size, dtype))


def _psum_tiles(w, count, rows, columns):
    """More PSUM tiles than `Writer.allocate` keeps live. The other PSUM tiles are retired first, to make room."""
    for tensor in w.tensors():
        if tensor.memory == "psum":
            w.retire(tensor)
    shapes = [(rows, w.pick(*columns)) for _ in range(count)]
    names = [w.assign("p", f"nl.ndarray({shape}, nl.float32, nl.psum)") for shape in shapes]
    return [Tensor(name, "psum", "float32", *shape) for name, shape in zip(names, shapes)]


def _product(w, tile, accumulate):
    """A matmul into all of a tile. Its inputs are new, so that nothing else needs PSUM meanwhile."""
    stationary, moving = (w.table(2, columns, "float32").name for columns in (tile.rows, tile.columns))
    w.call(
        "nc_matmul",
        dst=tile.name,
        stationary=f"nl.load({stationary})",
        moving=f"nl.load({moving})",
        accumulate=accumulate,
    )


def _retire_all(w, tiles):
    for tile in w.random.sample(tiles, len(tiles)):
        w.retire(w.keep(tile))


def open_accumulations(w):
    """Keep more accumulations open than there are banks. They fit only by sharing bytes or partitions."""
    rows, columns = w.pick((w.pick(*w.heights), (8, 24, 128)), (min(64, *w.heights), (200, 512)))
    tiles = _psum_tiles(w, w.between(9, 12), rows, columns)
    for _ in range(2):
        for tile in tiles:
            _product(w, tile, None)
    _retire_all(w, tiles)


def finished_products(w):
    """Finish more products than PSUM holds before any is read, and perhaps reuse their tiles for a second round."""
    tiles = _psum_tiles(w, w.between(9, 14), w.pick(*w.heights, 128), w.pick((8, 100), (16, 512), (512,)))
    for _ in range(w.pick(1, 1, 2)):
        for tile in tiles:
            _product(w, tile, False)
            if w.chance(0.4):
                _product(w, tile, True)
            if w.chance(0.2):
                w.call("tensor_scalar", dst=tile.name, data=tile.name, op0="nl.add", operand0=1.0)
        _retire_all(w, tiles)


def wide_tile(w):
    """Allocate a tile so wide that its views can have steps which no compute instruction can encode."""
    if min(w.heights) <= 8 and all(tensor.columns < LARGE_STEP for tensor in w.tensors()):
        w.fill(w.allocate(min(w.heights), LARGE_STEP + 128, w.pick("bfloat16", "bfloat16", "uint8")))


def partly_written(w):
    """Compute on a tile of which half was never written, and keep only the other half."""
    rows, columns = w.shape()
    src, tile = read(w, rows, columns, FLOATS), w.allocate(rows, 2 * columns, "float32").name
    if len(w.scopes) > 1:  # a device refuses that in a loop
        w.call("memset", dst=tile, value=0)
    w.call("tensor_copy", dst=f"{tile}[:, {columns}:]", src=src)
    w.call("tensor_scalar", dst=tile, data=tile, op0="nl.add", operand0=1.0)
    w.call("tensor_copy", dst=write(w, rows, columns), src=f"{tile}[:, {columns}:]")


def constant(w):
    rows, columns = w.shape()
    values = f"nl.shared_constant(np.arange({rows * columns}, dtype=np.float32).reshape({rows}, {columns}))"
    w.call("dma_copy", dst=transferred(w, rows, columns, NUMBERS, SBUF, written=True), src=values)


STATEMENTS = {
    scratch: 1,
    retire: 5,
    pinned: 3,
    pressure: 2,
    open_accumulations: 1,
    finished_products: 1,
    wide_tile: 4,
    partly_written: 1,
    constant: 1,
}
