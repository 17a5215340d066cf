"""Generates random data for the tensors that were given only by shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nki_compiler.api.program import Program
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.running.results import named_tensors, tensors_of
from nki_compiler.target.dtypes import BOOL, dtype_named
from nki_compiler.tracer import map_leaves
from nki_compiler.tracer.arguments import TensorSpec, is_tensor

if TYPE_CHECKING:
    from nki_compiler.backends.timing import Profile

_CHUNK = 1 << 22
_PLAIN_BOUND = 16


def fill_with_random_data(arguments: Arguments, program: Program, seed: int) -> tuple[Arguments, str | None]:
    """Replace each TensorSpec with random data. Returns the arguments, and a note for the user if any was replaced.

    If the program has several ranks, each tensor gains a first axis for the rank. Random data differs along that axis,
    and a given tensor is repeated.
    """
    generator = np.random.default_rng(seed)
    first, how = _fill(arguments, program, generator, seed)
    if program.ranks == 1:
        return first, how
    by_rank = [first, *(_fill(arguments, program, generator, seed)[0] for _ in range(1, program.ranks))]
    stacks = map(np.stack, zip(*(tensors_of(each, program).values() for each in by_rank)))
    return map_leaves(first, is_tensor, lambda *_: next(stacks)), how and f"{how}, different on each rank"


def _fill(
    arguments: Arguments, program: Program, generator: np.random.Generator, seed: int
) -> tuple[Arguments, str | None]:
    """Fill the arguments of one rank.

    Integers are often indices, so they stay below the smallest row count of the float tensors.
    """
    specs = list(program.arguments.values())
    tables = [spec for spec in specs if not dtype_named(spec.dtype).is_integer] or specs
    bound = min((spec.shape[0] for spec in tables if spec.shape and spec.shape[0] > 1), default=_PLAIN_BOUND)
    made = {name: value for name, value in named_tensors(arguments, program).items() if isinstance(value, TensorSpec)}
    values = map_leaves(
        arguments, lambda leaf: type(leaf) is TensorSpec, lambda _, spec: _random(spec, generator, bound)
    )
    if not made:
        return arguments, None
    kinds = {dtype_named(spec.dtype).is_integer for spec in made.values()}
    ranges = ["floats in [-1, 1)"] * (False in kinds) + [f"integers in [0, {bound})"] * (True in kinds)
    return values, f"filled {', '.join(made)} with random data from seed {seed} ({', '.join(ranges)})"


def _random(spec: TensorSpec, generator: np.random.Generator, bound: int) -> np.ndarray[Any, Any]:
    dtype = dtype_named(spec.dtype)
    array = np.empty(spec.shape, dtype.numpy)
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):  # in parts, so that a large tensor needs no second, wider copy
        part = flat[start : start + _CHUNK]
        if dtype.is_integer:
            part[:] = generator.integers(0, 2 if dtype is BOOL else min(bound, np.iinfo(part.dtype).max + 1), part.size)
        elif dtype.kind == "packed":  # without each byte's top exponent bit, no element is NaN or infinite
            part.view(np.uint8)[:] = generator.integers(0, 256, part.nbytes, np.uint8) & 0xBF
        elif dtype.name == "float8_e8m0fnu":  # a scale, which has no sign
            part[:] = 2.0 ** generator.integers(-3, 0, part.size)
        else:
            part[:] = generator.random(part.size, np.float32) * 2 - 1
    return array


def profile_of(program: Program, arguments: Arguments, seed: int, note: Callable[[str], None]) -> Profile:
    """Profile the program. Random data is generated only if its control flow depends on data."""
    try:
        return program.profile()
    except ValueError:
        values, how = _fill(arguments, program, np.random.default_rng(seed), seed)
    given = named_tensors(arguments, program)
    if how and (random := [name for name in program.timing_arguments if isinstance(given[name], TensorSpec)]):
        note(f"the time of `{program.name}` depends on the data of {', '.join(random)}; {how}")
    return program.profile(*values.args, kwargs=values.kwargs)
