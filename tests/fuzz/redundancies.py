"""Statements with the slack that `-O2` looks for, mixed with the hazards that must stop it.

Their inputs hold the values on which instructions differ: NaN payloads, signed zeros, subnormals and large integers.
"""

from fuzz.compute import ARITHMETIC, FUNCTIONS

DTYPES = ("float32",) * 6 + ("bfloat16", "float16", "float16", "int32", "int16")
ROWS = 24
"""The number of tiles in a table that a device loop walks."""


def _table(w, dtype, *shape, nan=False):
    """A new argument with awkward values, of which each core has its own part."""
    whole = shape if w.lnc == 1 else (w.lnc, *shape)
    name = w.argument("x", f'awkward("{dtype}", {", ".join(map(str, whole))}, nan={nan or "int" in dtype})')
    return name if w.lnc == 1 else f"{name}[me]"


def _engine(w, *others):
    return w.pick(None, None, None, "nisa.engine.vector", *(f"nisa.engine.{name}" for name in others))


class _Chain:
    """A random dataflow graph on tiles of one shape. Its tiles stay out of the scope, so that most have one reader."""

    def __init__(self, w, rows, columns, sources):
        self.w, self.rows, self.columns, self.sources = w, rows, columns, sources
        self.tiles, self.vectors = [], []
        self.load()

    def input(self):
        return self.w.pick(*self.tiles, *[self.tiles[-1]] * 2 * len(self.tiles))

    def output(self, dtype=None):
        """A new tile, or an old one to overwrite. It is the next instruction's most likely input."""
        reusable = [tile for tile in self.tiles if dtype in (None, tile.dtype)]
        if reusable and self.w.chance(0.3):
            self.tiles.remove(tile := self.w.pick(*reusable))
        else:
            tile = self.w.allocate(self.rows, self.columns, dtype or self.w.pick(*DTYPES))
        self.tiles.append(tile)
        return tile.name

    def operand(self):
        if self.vectors and self.w.chance(0.2):
            return self.w.pick(*self.vectors)
        return self.w.pick(0.5, -1.0, 1.0, 0.0, -0.0, 1.1, 3.0, 1e-30, 2.0**-130)

    def load(self):
        source, dtype = self.w.pick(*self.sources)
        self.w.call("dma_copy", dst=self.output(self.w.pick(dtype, dtype, "float32")), src=source)

    def scale(self):
        w, data, operator = self.w, self.input(), self.w.pick(*ARITHMETIC, "nl.multiply", "nl.multiply")
        engine = _engine(w, *["gpsimd"] * (w.generation > 2), *["scalar"] * (operator in ("nl.add", "nl.multiply")))
        operand, reverse = self.operand(), w.pick(None, None, None, True) if operator == "nl.subtract" else None
        dst = self.output(w.pick("float32", "float32", None))
        w.call(
            "tensor_scalar", dst=dst, data=data.name, op0=operator, operand0=operand, reverse0=reverse, engine=engine
        )

    def combine(self):
        w, inputs = self.w, [self.input().name, self.w.pick(*self.tiles).name]
        w.random.shuffle(inputs)
        engine = _engine(w, *["gpsimd"] * (w.generation > 2))
        w.call(
            "tensor_tensor", dst=self.output(), data1=inputs[0], data2=inputs[1], op=w.pick(*ARITHMETIC), engine=engine
        )

    def activate(self):
        data, function = self.input(), self.w.pick(*FUNCTIONS, "exp", "sigmoid")
        self.w.call("activation", dst=self.output(), op=f"nl.{function}", data=data.name)

    def copy(self):
        w, source = self.w, self.input()
        dst = self.output(w.pick(source.dtype, source.dtype, "float32", None))
        if dst == source.name or w.chance(0.7):
            engine = _engine(w, "gpsimd", *["scalar"] * (w.generation > 2))
            w.call("tensor_copy", dst=dst, src=source.name, engine=engine)
        else:
            w.call("dma_copy", dst=dst, src=source.name)

    def reduce(self):
        w, data = self.w, self.input()
        total = w.allocate(self.rows, 1, "float32")
        operator = w.pick("nl.add", "nl.add", "nl.maximum")
        w.call("tensor_reduce", dst=total.name, op=operator, data=data.name, axis=1, negate=w.pick(None, None, True))
        w.call("dma_copy", dst=w.table(self.rows, 1, "float32").name, src=total.name)
        self.vectors.append(total.name)

    def clobber(self):
        half = self.columns // 2
        part = self.w.pick("", f"[:, :{half}]", f"[:, {half}:]", "[:, ::2]", "[:1]")
        self.w.call("memset", dst=self.w.pick(*self.tiles).name + part, value=self.w.between(0, 3))

    def store(self, tile=None):
        tile = tile or self.input()
        if self.w.chance(0.2):
            target, _ = self.w.pick(*self.sources)
        else:
            target = self.w.table(self.rows, self.columns, self.w.pick(tile.dtype, tile.dtype, "float16")).name
        self.w.call("dma_copy", dst=target, src=tile.name)

    def grow(self, length, nan=False):
        """With `nan` no instruction takes two tiles, since either of two NaNs may be the result of their sum."""
        steps = (self.scale,) * 5 + (self.activate, self.copy) * 2 + (self.combine,) * 2 * (not nan)
        for _ in range(length):
            self.w.pick(*steps, self.load, self.load, self.reduce, self.clobber, self.store)()
            self.vectors *= not nan
        self.store(self.tiles[-1])


def chain(w):
    rows, columns, nan = w.pick(*w.heights), w.pick(4, 8, 16), w.chance(0.4)
    sources = [(_table(w, dtype, rows, columns, nan=nan), dtype) for dtype in w.random.sample(DTYPES, w.between(1, 2))]
    _Chain(w, rows, columns, sources).grow(w.between(2, 9), nan)


def strips(w):
    """Move a tile in parts, some of which overlap, leave gaps or are changed in between."""
    rows, width, count, dtype = w.pick(4, 8, 32), w.pick(1, 2, 4), w.between(2, 5), w.pick(*DTYPES)
    tile, table = w.fill(w.allocate(rows, 3 * width * count, dtype)), _table(w, dtype, 2 * rows, 3 * width * count)
    steps = [w.pick(width, width, width, 2 * width, width // 2) for _ in range(2)]
    if w.chance(0.3):
        on_chip, in_hbm = f"[nl.ds(n, 1), :{width}]", f"[nl.ds({w.pick(1, 1, 2)} * n, 1), :{width}]"
        count = min(count, rows)
    else:
        stride = w.pick(1, 1, 1, 2)
        on_chip = f"[:, nl.ds({steps[0]} * n, {width})]"
        in_hbm = f"[:{rows}, {steps[1]} * n : {steps[1]} * n + {stride * width} : {stride}]"
    sides = [tile.name + on_chip, table + in_hbm]
    w.random.shuffle(sides)
    w.emit(f"for n in {w.pick('range({})', 'range({})', 'range({})', 'reversed(range({}))').format(count)}:")
    w.emit(f"    nisa.dma_copy(dst={sides[0]}, src={sides[1]})")
    if w.chance(0.3):
        part = f"{tile.name}[:, nl.ds({w.pick('n', 0, width)}, {width})]"
        w.emit(f"    nisa.tensor_scalar(dst={part}, data={part}, op0=nl.maximum, operand0=float(n))")


def walk(w):
    """A device loop over the tiles of a table, which it may update in place, at a distance of a trip or two."""
    if any(tensor.memory == "psum" for tensor in w.tensors()) or len(w.scopes) > 2:
        chain(w)
        return
    rows, columns, dtype, variable = w.pick(*w.heights), w.pick(4, 8), w.pick(*DTYPES), w.name("i")
    table, weights = _table(w, dtype, ROWS, rows, columns), _table(w, dtype, rows, columns)
    lower, upper = w.pick(0, 0, 0, 1, 3), w.pick(-(2**31), -3, 0, 1, 2, 5, 8, 9, 16, 19, 20)
    bounds = [str(lower), str(upper)]
    by_register = w.chance(0.2)
    for side, value in enumerate((lower, upper)):
        if w.chance(0.2 + 0.4 * side) or (by_register and side):
            source = w.argument("n", f"np.array([[{value}]], np.int32)")
            bounds[side] = w.assign("k", f"nisa.{'register_alloc' if by_register else 'scalar_load'}({source})")
    places = (
        [variable] if by_register else [variable, variable, f"{variable} + 1", f"{variable} + 2", f"21 - {variable}"]
    )
    total = w.fill(w.allocate(rows, columns, "float32"))
    scratch = [w.fill(w.allocate(rows, columns, dtype))] if w.chance(0.3) else []
    with w.loop_body(variable) as body:
        sources = [(f"{table}[{w.pick(*places)}]", dtype) for _ in range(2)] + [(weights, dtype)] * w.chance(0.5)
        graph = _Chain(w, rows, columns, sources)
        graph.tiles[:0] = scratch
        graph.grow(w.between(0, 4))
        if w.chance(0.3):
            w.call("dma_copy", dst=sources[0][0], src=graph.input().name)
            graph.load()
        w.call("tensor_tensor", dst=total.name, data1=total.name, data2=graph.input().name, op="nl.maximum")
    w.emit(f"nl.fori_loop({bounds[0]}, {bounds[1]}, {body}, step={w.pick(1, 1, 1, 2, 3)})")
    w.retire(total)


STATEMENTS = {chain: 8, strips: 3, walk: 4}
