"""Generates operands: aliasing views of the tensors in scope, in every form that a kernel can write."""

from fuzz.writer import MAX_TRIPS, NUMBERS, ON_CHIP, Scalar, View
from nki_compiler.target.dtypes import dtype_named

LARGE_STEP = 1 << 15
"""The smallest step that a compute instruction cannot encode."""


def first_partitions(tensor, rows):
    """The rows of a tile at which a compute operand of this height may start."""
    base = tensor.pinned[0] if tensor.pinned else 0
    starts = range(0, 128, 32 if rows <= 32 else 64 if rows <= 64 else 128)
    return [start - base for start in starts if 0 <= start - base <= tensor.rows - rows]


def find(w, rows, columns, dtypes=NUMBERS, memories=ON_CHIP, avoid=(), fits=lambda tensor: True):
    """A tensor that is large enough for a view. It prefers existing tensors, and recent ones among those."""
    found = [
        tensor
        for tensor in w.tensors()
        if tensor.memory in memories and tensor.dtype in dtypes and tensor.rows >= rows and tensor.columns >= columns
        if tensor not in avoid and fits(tensor)
    ]
    if found and w.chance(0.95):
        return w.pick(*found, *found[-3:])
    height = w.pick(rows, max(rows, *w.heights), min(128, rows + 32))
    width = columns * w.pick(1, 2, 2) + w.pick(0, 4, 8)
    if memories[0] == "hbm":
        return w.keep(w.table(height + MAX_TRIPS, width, w.pick(*dtypes)))
    return w.fill(w.allocate(height, width, w.pick(*dtypes)))


def read(w, rows, columns, dtypes=NUMBERS, memories=ON_CHIP, *, written=False, at_zero=False, plain=False, avoid=()):
    """An operand of a compute instruction. With `plain`, it is a static two-dimensional slice."""

    def starts(tensor):
        base = tensor.pinned[0] if tensor.pinned else 0
        return [start for start in first_partitions(tensor, rows) if not (at_zero and start + base)]

    wide = [
        t
        for t in w.tensors()
        if t.columns > LARGE_STEP + 100 and t.dtype in dtypes and t.rows >= rows and t not in avoid
    ]
    if wide and not plain and columns % 2 == 0 and columns < 100 and w.chance(0.6):
        return _large_strided(w, w.pick(*wide), rows, columns)
    tensor = find(w, rows, columns, dtypes, memories, avoid, starts)
    tensor.can_accumulate &= not written
    first = w.pick(*starts(tensor))
    if plain:
        return _sliced(w, tensor, first, rows, columns)
    if w.generation > 2 and w.chance(0.1):
        return _dynamic_view(w, tensor, first, rows, columns)
    return _static_view(w, tensor, first, rows, columns, written, dtypes, max_dims=2)


def vec(w, rows, dtypes=("float32",), **how):
    return read(w, rows, 1, dtypes, ("sbuf",), plain=True, **how)


def write(w, rows, columns, dtypes=NUMBERS, memories=ON_CHIP, **how):
    """A destination: part of a tile in scope, or all of a new one. Pick it after the instruction's inputs."""
    if w.chance(0.65):
        return read(w, rows, columns, dtypes, memories, written=True, **how)
    dtype = w.pick(*dtypes)
    room = sum(tensor.memory == "psum" for tensor in w.tensors()) < 3
    memory = "psum" if "psum" in memories and dtype == "float32" and room and w.chance(0.3) else "sbuf"
    tensor = w.keep(w.allocate(rows, columns, dtype, memory))
    return View(tensor.name, tensor, dtype)


def transferred(w, rows, columns, dtypes, memories, *, written=False, avoid=(), moving=False):
    """An operand of a DMA, which may start at any row."""
    tensor = find(w, rows, columns, dtypes, memories, [view.tensor for view in avoid])
    first = w.between(0, tensor.rows - rows)
    if moving:
        return _dynamic_view(w, tensor, first, rows, columns)
    if tensor.memory == "hbm" and w.chance(0.2):
        return _scattered(w, tensor, rows, columns, written)
    return _static_view(w, tensor, first, rows, columns, written, (), max_dims=4)


def index(w, greatest, wide=False):
    """A run-time value from 0 to `greatest`: an expression of a scalar, or a register."""
    if greatest >= MAX_TRIPS and w.registers() and w.chance(0.3):
        return w.pick(*w.registers())
    if wide and w.chance(0.3):
        base = w.pick(0, 1 << 40, -(1 << 33))
        source = w.argument("wide", f"np.array([[{base + w.between(0, greatest)}]], np.int64)")
        return w.assign("k", f"nisa.scalar_load({source}) - {base}")
    scalar = any_scalar(w)
    if scalar.bounds and 0 <= scalar.bounds[0] <= scalar.bounds[1] <= greatest:
        return w.pick(scalar.name, f"{greatest} - {scalar.name}")
    return f"{scalar.name} % {greatest + 1}"


def count(w):
    """A 1x1 int32 tensor that holds a number of trips."""
    source = w.argument("n", f"np.array([[{w.between(0, MAX_TRIPS)}]], np.int32)")
    if w.chance(0.4):
        return source
    tile = w.allocate(1, 1, "int32").name
    w.call("dma_copy", dst=tile, src=source)
    return tile


def any_scalar(w):
    scalars = w.scalars("int32")
    if scalars and w.chance(0.9):
        return w.pick(*scalars, scalars[-1])
    w.scopes[-1].scalars.append(Scalar(w.assign("k", f"nisa.scalar_load({count(w)})"), bounds=(0, MAX_TRIPS)))
    return w.scopes[-1].scalars[-1]


def _sliced(w, tensor, first, rows, columns, step=1):
    extent = step * (columns - 1) + 1
    start = w.pick(0, w.between(0, min(tensor.columns - extent, 40)), tensor.columns - extent)
    if (rows, columns) == (tensor.rows, tensor.columns):
        return View(tensor.name, tensor, tensor.dtype)
    across = f"{start}:{start + extent}" + (f":{step}" if step > 1 else "")
    return View(f"{tensor.name}[{first}:{first + rows}, {across}]", tensor, tensor.dtype)


def _static_view(w, tensor, first, rows, columns, written, dtypes, max_dims):
    if w.chance(0.55):
        return _sliced(w, tensor, first, rows, columns)
    if w.chance(0.4):
        widest = (tensor.columns - 1) // max(1, columns - 1) or 1
        return _sliced(w, tensor, first, rows, columns, w.pick(min(2, widest), min(3, widest), widest))
    dtype, width, other = tensor.dtype, tensor.columns, w.pick(tensor.dtype, *dtypes)
    elements, rest = divmod(tensor.bytes, dtype_named(other).size)
    if tensor.memory == "sbuf" and not rest and elements >= columns and w.chance(0.3):
        dtype, width = other, elements
    pattern, start = _pattern(w, columns, width, written, max_dims)
    cast = f", dtype=nl.{dtype}" if dtype != tensor.dtype else ""
    return View(f"{tensor.name}.ap({[[width, rows], *pattern]}, offset={first * width + start}{cast})", tensor, dtype)


def _large_strided(w, tensor, rows, columns):
    pairs = w.random.sample([[LARGE_STEP + w.between(0, 9), 2], [1, columns // 2]], 2)
    return View(f"{tensor.name}.ap({[[tensor.columns, rows], *pairs]}, offset={w.between(0, 4)})", tensor, tensor.dtype)


def _pattern(w, size, room, written, max_dims):
    """Random (step, count) pairs that visit `size` of `room` elements, and their offset. Only a read may repeat one."""
    counts = [size]
    while len(counts) < max_dims and (divisors := [n for n in (2, 3, 4) if counts[0] > n and not counts[0] % n]):
        counts.append(w.pick(*divisors))
        counts[0] //= counts[-1]
    pairs, extent, spare = [], 1, room - size
    for number in counts:
        gap = w.between(0, 1) if spare >= size else 0
        spare -= gap * size
        pairs.append([extent + gap, number])
        extent += (extent + gap) * (number - 1)
    w.random.shuffle(pairs)
    start = w.between(0, min(room - extent, 40))
    pair = w.pick(*pairs)
    if not written and w.chance(0.2):
        pair[0] = 0
    elif w.chance(0.1):
        start, pair[0] = start + pair[0] * (pair[1] - 1), -pair[0]
    return pairs, start


def _scattered(w, tensor, rows, columns, written):
    """A view of HBM that ignores its rows: column by column, or one row many times."""
    if not written and w.chance(0.4):
        return View(f"{tensor.name}.ap([[0, {rows}], [1, {columns}]])", tensor, tensor.dtype)
    start = w.between(0, tensor.rows * tensor.columns - rows * columns)
    return View(f"{tensor.name}.ap([[1, {rows}], [{rows}, {columns}]], offset={start})", tensor, tensor.dtype)


def _dynamic_view(w, tensor, first, rows, columns):
    """A view at a run-time offset."""
    in_hbm, name = tensor.memory == "hbm", tensor.name
    if in_hbm and w.chance(0.6):
        offset, dim, start = index(w, tensor.rows - rows, wide=True), 0, w.between(0, tensor.columns - columns)
        sliced = f"{name}[nl.ds({offset}, {rows}), {start}:{start + columns}]"
    else:
        offset, dim, start = index(w, tensor.columns - columns, wide=in_hbm), 1, first * tensor.columns
        sliced = f"{name}[{first}:{first + rows}, nl.ds({offset}, {columns})]"
    if w.chance(0.5):
        return View(sliced, tensor, tensor.dtype)
    if (tensor.rows - rows, tensor.columns - columns)[dim] >= MAX_TRIPS and w.chance(0.3):
        held = count(w)
        offset = offset if held in w.arguments else held
    pattern = [[tensor.columns, rows], [1, columns]]
    return View(
        f"{name}.ap({pattern}, offset={start}, scalar_offset={offset}, indirect_dim={dim})", tensor, tensor.dtype
    )
