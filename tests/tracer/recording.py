"""Trace a kernel without compiling it, and read what was recorded."""

import inspect

import numpy as np

from nki_compiler.diagnostics import collecting
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.text import parse_module, print_module
from nki_compiler.target.devices import device_named
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import trace
from nki_compiler.tracer.arguments import TensorSpec


def f32(*shape):
    return TensorSpec(shape, "float32")


def attempt(kernel, *args, target="trn2", lnc=1, limits=None, kwargs=None, **options):
    """Trace a kernel. Return the trace and its diagnostics, including that of a failure."""
    with collecting() as found:
        traced = trace(kernel, args, kwargs, device=device_named(target), lnc=lnc, limits=limits or Limits(), **options)
    return traced, found + ([traced.failure.diagnostic] if traced.failure else [])


def recorded(kernel, *args, **options):
    """Return the ops of a trace that must succeed."""
    traced, _ = attempt(kernel, *args, **options)
    if traced.failure:
        raise traced.failure.exception
    return all_ops_of(traced.module.body.block)


def named(ops, *kinds):
    return [op for op in ops if op.name.removeprefix("nki.") in kinds]


def inside(look, *args, **options):
    """Trace `look` as a kernel, and return its Python result."""
    seen = []
    recorded(lambda *tensors: seen.append(look(*tensors)), *args, **options)
    return seen[0]


def round_trips(module):
    text = print_module(module)
    return print_module(parse_module(text)) == text


def positions(tensor):
    """The position of each element of a view in its flattened storage."""
    steps = np.tensordot(tensor.strides, np.indices(tensor.shape), 1)
    return tensor.offset + steps


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return next(first + number for number, line in enumerate(lines) if "# here" in line)
