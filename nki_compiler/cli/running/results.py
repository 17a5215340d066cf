"""Collects a kernel's tensor arguments and results as named NumPy arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nki_compiler.api.arrays import Array, as_array
from nki_compiler.api.program import Program
from nki_compiler.cli.building.units import Arguments
from nki_compiler.tracer import map_leaves
from nki_compiler.tracer.arguments import is_tensor

if TYPE_CHECKING:
    from nki_compiler.backends.reference.watcher import Watcher


def arrays_in(value: object, name: str = "result") -> dict[str, Array]:
    """The tensors in a nested value, keyed by their paths, such as `result[0]`."""
    found: dict[str, Array] = {}
    map_leaves(value, _has_array, lambda path, leaf: found.setdefault(path, as_array(leaf)), name)
    return found


def tensors_in(value: object) -> list[Any]:
    """The tensors and TensorSpecs in a nested value, in order."""
    found: list[Any] = []
    map_leaves(value, is_tensor, lambda _, leaf: found.append(leaf))
    return found


def named_tensors(arguments: Arguments, program: Program) -> dict[str, Any]:
    """The tensors and TensorSpecs among the arguments, by the names that the program has for them."""
    return dict(zip(program.arguments, tensors_in(arguments)))


def tensors_of(arguments: Arguments, program: Program) -> dict[str, Array]:
    return {name: as_array(tensor) for name, tensor in named_tensors(arguments, program).items()}


def _has_array(value: object) -> bool:
    """Whether a value converts to an array. Unlike `is_tensor`, this accepts NumPy scalars, as expected results."""
    return hasattr(type(value), "__array__")


def _arguments_of_rank(arguments: Arguments, rank: int) -> Arguments:
    own: Arguments = map_leaves(arguments, is_tensor, lambda _, stack: stack[rank, ...])
    return own


def run_watched(program: Program, arguments: Arguments, watcher: Watcher) -> None:
    """Call `Program.watch` with arguments as `run_for_results` takes them."""
    ranks = range(program.ranks)
    calls = [arguments] if len(ranks) == 1 else [_arguments_of_rank(arguments, rank) for rank in ranks]
    program.watch(watcher, [(call.args, call.kwargs) for call in calls])


def run_for_results(program: Program, arguments: Arguments, **how: Any) -> tuple[dict[str, Array], dict[str, Array]]:
    """Run a program. Returns the tensors that it returns, and the arguments that it writes.

    A written argument with the name of a different returned tensor, such as `result`, is called `argument.result`.
    If it has several ranks, all tensors have a first axis for the rank, as `fill_with_random_data` gives them.
    """
    if program.ranks == 1:
        returned = arrays_in(program.run(*arguments.args, kwargs=arguments.kwargs, **how))
    else:
        calls = [_arguments_of_rank(arguments, rank) for rank in range(program.ranks)]
        results = program.run_ranks([call.args for call in calls], kwargs=[call.kwargs for call in calls], **how)
        by_rank = list(map(arrays_in, results))
        returned = {name: np.stack([own[name] for own in by_rank]) for name in by_rank[0]}
    written, written_names = {}, set(program.written_arguments)
    for name, array in tensors_of(arguments, program).items():
        if name in written_names:
            hides_result = name in returned and not _are_identical(returned[name], array)
            written[f"argument.{name}" if hides_result else name] = array
    return returned, written


def _are_identical(first: Array, second: Array) -> bool:
    return (first.shape, first.dtype) == (second.shape, second.dtype) and first.tobytes() == second.tobytes()
