"""Copies a call's arguments for a run and for its reference, and keeps the effects of writes to shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from nki_compiler.api.arrays import Array, as_array
from nki_compiler.api.program import Program
from nki_compiler.api.torch_interop import is_torch
from nki_compiler.backends.memory.sharing import sharing_memory
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.running.results import tensors_in
from nki_compiler.tracer import map_leaves
from nki_compiler.tracer.arguments import is_tensor


def copy_arguments(arguments: Arguments) -> Arguments:
    """Copy the arguments, with each tensor as a separate NumPy array. Every tensor must have data."""
    copy: Arguments = map_leaves(arguments, is_tensor, lambda _, leaf: np.array(as_array(leaf)))
    return copy


def detach(arguments: Arguments, program: Program) -> Arguments:
    """Copy the arguments if the program writes any, so that a run leaves the given ones unchanged."""
    if not program.written_arguments:
        return arguments
    arrays = iter(_copy_arrays([tensor for tensor in tensors_in(arguments) if not is_torch(tensor)]))
    storages: dict[int, Any] = {}  # with one memo, torch's copies of views share a storage
    copy: Arguments = map_leaves(
        arguments, is_tensor, lambda _, leaf: deepcopy(leaf.detach(), storages) if is_torch(leaf) else next(arrays)
    )
    return copy


def merge_writes(before: Sequence[Array], after: Sequence[Array]) -> list[Array]:
    """The arrays `after`, which began as separate copies, with the changes of those whose originals share memory.

    That is how a run gives a kernel's writes back to its caller.
    """
    shared = sorted(sharing_memory(before))
    merged = dict(zip(shared, _copy_arrays([before[index] for index in shared])))
    for index, array in merged.items():
        old, new = before[index], after[index]
        np.copyto(array, new, "unsafe", (new != old) & ~(np.isnan(new) & np.isnan(old)))
    return [merged.get(index, array) for index, array in enumerate(after)]


def _copy_arrays(tensors: Sequence[Any]) -> list[Array]:
    """Copy tensors to NumPy arrays. Where two share memory, their copies do too."""
    arrays = list(map(as_array, tensors))
    bounds = list(map(byte_bounds, arrays))
    groups: list[list[int]] = []
    end = 0
    for index in sorted(range(len(arrays)), key=bounds.__getitem__):
        if bounds[index][0] >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, bounds[index][1])
    copies: dict[int, Array] = {}
    for group in groups:
        if len(group) == 1:
            copies[group[0]] = np.array(arrays[group[0]])
            continue
        start = bounds[group[0]][0]
        memory = np.empty(max(bounds[index][1] for index in group) - start, np.uint8)
        for index in group:
            array = arrays[index]
            copies[index] = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - start, array.strides)
            copies[index][...] = array
    return [copies[index] for index in range(len(arrays))]
