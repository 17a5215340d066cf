"""Keeps the old contents of the arguments that a run writes, so that the run can be repeated."""

from __future__ import annotations

from collections.abc import Iterable

from nki_compiler.backends.memory import Array, Hbm, Place, Space
from nki_compiler.backends.memory.places import whole_tensor
from nki_compiler.backends.sanitizer.nonfinite import is_finite
from nki_compiler.dialects.trn import Tensor

_ENTRY_BYTES = 1 << 14
"""The bytes that a copy moves in about the time that it takes to log one store."""
_SMALL_BYTES = 1 << 20


def is_logged(tensor: Tensor) -> bool:
    """Whether the log must see each store to a tensor. A small argument is copied before the run instead."""
    return tensor.role == "argument" and tensor.buffer.bytes > _SMALL_BYTES


class _ArgumentLog:
    """The stores to one argument, until logging them has cost as much as a copy of the argument. Then it is that copy.

    So a kernel that updates a few rows of a huge cache pays only for those rows.
    """

    def __init__(self, tensor: Tensor, space: Space) -> None:
        self._tensor, self._space, self._budget = tensor, space, tensor.buffer.bytes
        self._stores: list[tuple[Place, Array]] = []
        self._copy = None if is_logged(tensor) else self._bytes().copy()

    def record(self, place: Place) -> None:
        if self._copy is not None:
            return
        dtype = place.access.dtype
        self._budget -= _ENTRY_BYTES + place.access.size * dtype.size
        if self._budget < 0 or dtype is not self._tensor.buffer.dtype:
            self._copy, self._stores = self.original_bytes(), []
        else:
            self._stores.append((place, place.load(self._space).copy()))

    def original_bytes(self) -> Array:
        data = (self._bytes() if self._copy is None else self._copy).copy()
        space = Hbm({self._tensor.address: data}, {})
        for place, values in reversed(self._stores):
            place.store(space, values, place.in_bounds_mask)
        return data

    def is_finite(self) -> bool:
        if self._copy is not None:
            return is_finite(self._bytes().view(self._tensor.buffer.dtype.numpy))
        return all(is_finite(place.load(self._space)) for place, _ in self._stores)

    def _bytes(self) -> Array:
        return whole_tensor(self._tensor).load(self._space).reshape(-1)


class UndoLog:
    """The stores of one rank to the arguments that it may write, which lie in `space`. Create it before the run."""

    def __init__(self, arguments: Iterable[Tensor], space: Space) -> None:
        self._logs = {tensor.address: _ArgumentLog(tensor, space) for tensor in arguments}

    def record(self, place: Place) -> None:
        """Call this before a place is written. A place outside the arguments is ignored."""
        if place.tensor.role == "argument" and (log := self._logs.get(place.tensor.address)):
            log.record(place)

    def wrote_only_finite(self) -> bool:
        """A conservative test that the run left no NaN or infinity of its own in the arguments."""
        return all(log.is_finite() for log in self._logs.values())

    def original(self, tensor: Tensor, array: Array) -> Array:
        """A copy of an argument as it was before the run, in the shape and dtype of `array`."""
        return self._logs[tensor.address].original_bytes().view(array.dtype).reshape(array.shape)
