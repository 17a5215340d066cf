"""Writes a generated kernel's source, and tracks the tensors and scalars that its statements may use.

Every tensor in a scope is written in full and every index is in range, so whatever the statements pick is legal.
"""

from __future__ import annotations

import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from nki_compiler.target.devices import device_named
from nki_compiler.target.dtypes import dtype_named

FLOATS = ("float32", "float32", "float32", "bfloat16", "float16")
INTEGERS = ("int32", "int32", "uint32", "int16", "uint16", "int8", "uint8")
NUMBERS = (*FLOATS, *FLOATS, *INTEGERS, "float8_e4m3", "float8_e5m2")
SBUF, PSUM, ON_CHIP, HBM = ("sbuf",), ("psum",), ("sbuf", "psum"), ("hbm",)
MAX_TRIPS = 3
"""The largest trip count, and so the largest value of a virtual register."""
PSUM_TILES = 4
"""The number of PSUM tiles that may be live at once, besides the two banks for pinned tiles."""

HEADER = """\
import ml_dtypes
import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np

TARGET, LNC, RANKS = "{target}", {lnc}, {ranks}


def arguments(rank=0):
    rng = np.random.default_rng({seed} + rank)

    def noise(dtype, *shape):
        values = rng.integers(0, 100, shape) if "int" in dtype else rng.normal(size=shape)
        return values.astype(getattr(ml_dtypes, dtype, dtype))

    def awkward(dtype, *shape, nan):
        values = noise(dtype, *shape)
        bits = values.view(f"u{{values.itemsize}}").reshape(-1)
        top = 1 << 8 * values.itemsize - 1  # as a float, -0.0; with the next ones, subnormals and a NaN
        for pattern in (0, top, 1, top + 5, top >> 8, *[top - 3] * nan):
            bits[rng.integers(0, bits.size, 1 + bits.size // 32)] = pattern
        return values

    return [
{values}
    ]


@nki.jit
def kernel({names}):
"""


@dataclass(eq=False)
class Tensor:
    name: str
    memory: str
    dtype: str
    rows: int
    columns: int
    pinned: tuple[int, int] | None = None
    can_accumulate: bool = False
    """Whether only matmuls have written it, so that another matmul may add to it."""

    @property
    def bytes(self):
        return self.columns * dtype_named(self.dtype).size


@dataclass(frozen=True)
class View:
    text: str
    tensor: Tensor
    dtype: str

    def __str__(self):
        return self.text


@dataclass(frozen=True)
class Scalar:
    name: str
    dtype: str = "int32"
    bounds: tuple[int, int] | None = None
    """Its minimum and maximum, if they are known. A scalar with known bounds is the same on both cores."""


@dataclass
class Scope:
    """The kernel's body, or a device loop's."""

    tensors: list[Tensor] = field(default_factory=list)
    scalars: list[Scalar] = field(default_factory=list)
    registers: list[str] = field(default_factory=list)
    epilogue: list[str] = field(default_factory=list)
    """The lines to emit at the end of the scope."""


class Writer:
    def __init__(self, target, lnc, seed, ranks=1):
        self.device, self.lnc, self.seed, self.ranks = device_named(target), lnc, seed, ranks
        self.random = random.Random(seed)
        self.heights = self.random.sample([1, 2, 4, 4, 8, 16, 16, 32, 40, 64, 128], 2)
        self.lines, self.prologue, self.arguments, self.results = [], [], {}, []
        self.scopes, self.counts = [Scope()], Counter()
        self.accumulators = {}
        """For each engine whose accumulator holds a value, the reduction operator that produced it."""

    @property
    def generation(self):
        return self.device.generation

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def shape(self):
        """A random shape. There are few heights and small widths, so that operands often fit existing tensors."""
        return self.pick(*self.heights), self.pick(1, 2, 4, 6, 8, 8, 12, 16, 24)

    def name(self, stem):
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def emit(self, line):
        self.lines.append("    " * len(self.scopes) + line)

    def call(self, instruction, **parameters):
        given = ", ".join(f"{name}={value}" for name, value in parameters.items() if value is not None)
        self.emit(f"nisa.{instruction}({given})")

    def assign(self, stem, value):
        name = self.name(stem)
        self.emit(f"{name} = {value}")
        return name

    def argument(self, stem, value):
        name = self.name(stem)
        self.arguments[name] = value
        return name

    def tensors(self):
        return [tensor for scope in self.scopes for tensor in scope.tensors]

    def scalars(self, dtype):
        return [scalar for scope in self.scopes for scalar in scope.scalars if scalar.dtype == dtype]

    def registers(self):
        return [register for scope in self.scopes for register in scope.registers]

    def table(self, rows, columns, dtype):
        """A new argument, of which each core has its own part."""
        shape = (rows, columns) if self.lnc == 1 else (self.lnc, rows, columns)
        name = self.argument("x", f'noise("{dtype}", {", ".join(map(str, shape))})')
        return Tensor(name if self.lnc == 1 else f"{name}[me]", "hbm", dtype, rows, columns)

    def allocate(self, rows, columns, dtype, memory="sbuf", pinned=None):
        """A new tensor. The caller writes all of it, and may then `keep` it."""
        if memory == "psum":
            for tensor in [t for t in self.tensors() if t.memory == "psum" and not t.pinned][PSUM_TILES - 1 :]:
                self.retire(tensor)
        address = f", address={pinned}" if pinned else ""
        name = self.assign(memory[0], f"nl.ndarray(({rows}, {columns}), nl.{dtype}, nl.{memory}{address})")
        return Tensor(name, memory, dtype, rows, columns, pinned)

    def keep(self, tensor):
        self.scopes[-1].tensors.append(tensor)
        return tensor

    def fill(self, tensor):
        """Write all of a new tensor."""
        if tensor.memory == "psum" or (tensor.memory == "sbuf" and self.chance(0.2)):
            if tensor.memory == "sbuf" and self.chance(0.6):
                pattern = [[self.between(1, 3), tensor.columns]]
                self.call("iota", dst=tensor.name, pattern=pattern, offset=self.between(0, 9), channel_multiplier=1)
            else:
                self.call("memset", dst=tensor.name, value=self.between(1, 9))
        else:
            source, cut = self.table(tensor.rows, tensor.columns, tensor.dtype).name, tensor.columns // 2
            for part in (f"[:, {cut}:]", f"[:, :{cut}]") if cut and self.chance(0.15) else ("",):
                self.call("dma_copy", dst=tensor.name + part, src=source + part)
        return self.keep(tensor)

    def retire(self, tensor):
        """End a tensor's lifetime, and store its values in a result or an argument."""
        next(scope for scope in self.scopes if tensor in scope.tensors).tensors.remove(tensor)
        if tensor.name.startswith("x"):
            return
        source, shape = tensor.name, (tensor.rows, tensor.columns)
        if tensor.memory == "psum":
            source = self.allocate(*shape, tensor.dtype).name
            self.call("tensor_copy", dst=source, src=tensor.name)
        if len(self.scopes) > 1:  # a loop may make no trip, and a result must be written
            self.call("dma_copy", dst=self.table(*shape, tensor.dtype).name, src=source)
            return
        shape = shape if self.lnc == 1 else (self.lnc, *shape)
        self.results.append(self.assign("out", f"nl.ndarray({shape}, nl.{tensor.dtype}, nl.shared_hbm)"))
        self.call("dma_copy", dst=self.results[-1] + ("" if self.lnc == 1 else "[me]"), src=source)

    def close_scope(self):
        scope = self.scopes[-1]
        for line in scope.epilogue:
            self.emit(line)
        for scalar in scope.scalars[-2:]:
            self.emit(f"nisa.scalar_store({self.table(1, 1, scalar.dtype).name}, {scalar.name})")
        for tensor in list(scope.tensors):
            self.retire(tensor)

    @contextmanager
    def loop_body(self, variable):
        """Write the body function of a device loop, and yield its name. PSUM cannot be live across a loop barrier."""
        for tensor in self.tensors():
            if tensor.memory == "psum":
                self.retire(tensor)
        self.accumulators.pop("vector", None)
        name, accumulators = self.name("body"), dict(self.accumulators)
        self.emit(f"def {name}({variable}):")
        self.scopes.append(Scope())
        start = len(self.lines)
        yield name
        if len(self.lines) == start:
            self.emit("pass")
        self.scopes.pop()
        self.accumulators = accumulators

    def source(self):
        if not self.scopes[0].tensors or all(tensor.memory == "hbm" for tensor in self.scopes[0].tensors):
            self.fill(self.allocate(1, 1, "float32"))
        self.close_scope()
        values = "\n".join(f"        {value},  # {name}" for name, value in self.arguments.items())
        names = ", ".join(self.arguments)
        header = HEADER.format(
            target=self.device.name, lnc=self.lnc, ranks=self.ranks, seed=self.seed, values=values, names=names
        )
        start = ["me = nl.program_id(0)"] * (self.lnc > 1) + self.prologue
        body = [*(f"    {line}" for line in start), *self.lines, f"    return [{', '.join(self.results)}]"]
        return header + "\n".join(body) + "\n"
