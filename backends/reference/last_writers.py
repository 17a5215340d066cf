"""Finds the instruction that last wrote each element of a kernel's results and arguments."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.memory.spaces import pattern_of
from nki_compiler.backends.reference.watcher import Watcher
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.semantics.state import Position
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, ops_of


class LastWriters(Watcher):
    """After a run, gives arrays in the shapes of the outputs. Each element is a position in `sites`."""

    def __init__(self) -> None:
        self._numbers: dict[Site | None, int] = {None: 0}
        self._writers: dict[tuple[int, int], Array] = {}
        """The flat array of each output that has been written, by rank and address."""
        self._results: dict[int, list[Place]] = {}
        self._arguments: list[nki.ArgumentOp] = []
        self._outputs: set[SSAValue] = set()
        self._dtype: np.dtype[Any] = np.dtype(np.uint8)
        """The narrowest type that can number all the sites, since each element of each output needs a number."""

    @property
    def sites(self) -> list[Site | None]:
        """The sites of the writes. None stands for an element that nothing has written."""
        return list(self._numbers)

    def result(self, rank: int, position: int) -> Array:
        place = self._results[rank][position]
        writers = self._of(rank, place)
        view = _view(writers, place)
        return np.asarray(writers[_elements(place)[..., 0]]) if view is None else view

    def argument(self, rank: int, position: int) -> Array:
        op = self._arguments[position]
        writers = self._writers.get((rank, op.get("address")))
        return np.zeros(op.buffer.shape, self._dtype) if writers is None else writers.reshape(op.buffer.shape)

    def start(self, module: ModuleOp) -> None:
        cores = [ops_of(core.block) for core in nki.cores_of(module)]
        sites = {op.site for op in all_ops_of(module.body.block) if isinstance(op, nki.Instruction)}
        self._dtype = np.min_scalar_type(len(sites))
        self._arguments = [op for op in cores[0] if isinstance(op, nki.ArgumentOp)]
        returned = {buffer for op in cores[0] if isinstance(op, nki.ReturnOp) for buffer in op.buffers}
        own = returned | {op.result for op in self._arguments}
        addresses = {op.get("address") for op in cores[0] if isinstance(op, nki.BufferOp) and op.results[0] in own}
        self._outputs = own | {
            op.results[0]
            for ops in cores[1:]
            for op in ops
            if isinstance(op, nki.BufferOp) and op.buffer.memory == "shared_hbm" and op.get("address") in addresses
        }

    def instruction(self, op: nki.Instruction, execution: Execution, position: Position) -> None:
        rank = position.rank or 0
        if isinstance(op, nki.ReturnOp) and not position.core:
            self._results[rank] = list(execution.places)
        for buffer, place in compress(zip(op.buffers, execution.places), op.form.written):
            if buffer in self._outputs:
                writers, number = self._of(rank, place), self._numbers.setdefault(op.site, len(self._numbers))
                if execution.mask is None and (view := _view(writers, place)) is not None:
                    view[...] = number
                else:
                    elements = _elements(place) if execution.mask is None else _elements(place)[execution.mask]
                    writers[elements[(elements >= 0) & (elements < len(writers))]] = number

    def _of(self, rank: int, place: Place) -> Array:
        tensor = place.tensor
        if (rank, tensor.address) not in self._writers:
            self._writers[rank, tensor.address] = np.zeros(tensor.buffer.bytes // tensor.buffer.dtype.size, self._dtype)
        return self._writers[rank, tensor.address]


def _view(writers: Array, place: Place) -> Array | None:
    """A view of the entries for a place, or None unless they form one strided pattern inside their tensor."""
    size = place.tensor.buffer.dtype.size
    if place.indices is not None or place.inside is not None or place.access.on_chip or place.access.dtype.size != size:
        return None
    shape, _, strides, _ = pattern_of(place.access)
    start, *steps = (each // size * writers.itemsize for each in (place.address - place.tensor.address, *strides))
    return np.ndarray(shape, writers.dtype, writers, start, steps)


def _elements(place: Place) -> Array:
    """The flat positions in its tensor that a place covers. The last dim has several if it views a wider dtype."""
    size = place.tensor.buffer.dtype.size
    firsts = (place.addresses() - place.tensor.address) // size
    return np.asarray(firsts[..., None] + np.arange(max(1, place.access.dtype.size // size)))
