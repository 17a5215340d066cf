"""Statements that start and end the lives of tensors, and so give the allocator its work."""

from fuzz.compute import products
from fuzz.views import FAR, read, transferred, write
from fuzz.writer import FLOATS, NUMBERS, SBUF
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


def vast(w):
    """A tile so wide that views of it have steps which no compute instruction holds."""
    if min(w.heights) <= 8 and all(tensor.columns < FAR for tensor in w.tensors()):
        w.fill(w.allocate(min(w.heights), FAR + 128, w.pick("bfloat16", "bfloat16", "uint8")))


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


STATEMENTS = {scratch: 1, retire: 5, pinned: 3, pressure: 2, vast: 4, partly_written: 1, constant: 1}
