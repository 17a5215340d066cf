"""What many tests share."""

import inspect
import sys
import warnings
from contextlib import contextmanager

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

import nki_compiler

NKIC = [sys.executable, "-P", "-m", "nki_compiler.cli"]
"""The command that starts nkic as a process."""


def numbers(*shape, dtype=np.float32, seed=0):
    """Seeded normal values."""
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def one(value, dtype=np.int32):
    """A 1x1 array, for a scalar."""
    return np.full((1, 1), value, dtype)


def tile(*shape, dtype="float32", buffer=nl.sbuf, **options):
    return nl.ndarray(shape, dtype=dtype, buffer=buffer, **options)


def stored(source):
    """A new tensor in shared HBM that holds a tile."""
    result = nl.ndarray(source.shape, dtype=source.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=result, src=source)
    return result


def stored_psum(total):
    """The same for a tile in PSUM, which a DMA cannot read."""
    nisa.tensor_copy(copy := tile(*total.shape), total)
    return stored(copy)


def compiled(kernel, *args, **options):
    return nki_compiler.compile(nki.jit(kernel), *args, **options)


def codes(kernel, *args, **options):
    """The codes of a kernel's diagnostics, by line."""
    return [diagnostic.code for diagnostic in nki_compiler.check(nki.jit(kernel), *args, **options)]


def run(kernel, *args, **options):
    """The kernel's result, which must be the same to the bit by every way of running it."""

    def bits(program, **way):
        fresh = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        result = program.run(*fresh, **way)
        return result, [array.tobytes() for array in (result if isinstance(result, tuple | list) else [result])]

    program = compiled(kernel, *args, **options)
    result, expected = bits(program)
    for way in ({"backend": "reference"}, {"seed": 1}, {"seed": 2}):
        assert bits(program, **way)[1] == expected, f"other bits with {way}"
    assert bits(compiled(kernel, *args, optimize=False, **options))[1] == expected, "other bits at -O0"
    return result


@contextmanager
def kernel_warnings():
    """Yields a list that holds, after the block, the diagnostic of each KernelWarning in it."""
    found = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield found
    found += [each.message.diagnostic for each in caught if each.category is nki_compiler.KernelWarning]


def line_of(function, mark="# here"):
    """The number of the first line of a function that holds the mark."""
    lines, first = inspect.getsourcelines(function)
    return next(first + number for number, line in enumerate(lines) if mark in line)
