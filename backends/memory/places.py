"""The addresses that an operand touches, once its run-time offset or its indices are known."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nki_compiler.backends.memory.spaces import Array, Hbm, Space, pattern_of
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.alu import MAX_OFFSET, wrap
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.dtypes import UINT8
from nki_compiler.target.forms import Access, merge_dims


@dataclass(slots=True, eq=False)
class Place:
    """The addresses of one operand. It holds no data, so it also applies to shadow memory of the same layout."""

    access: Access
    """The access pattern, with the run-time counts and steps filled in."""
    address: int
    """The address of the first element. It includes any scalar offset and, on chip, the partition."""
    tensor: Tensor
    """The tensor that the kernel named. An out-of-bounds offset can touch other tensors."""
    index: int | None = None
    """The value of a scalar offset, in steps."""
    indices: Array | None = None
    """The int64 indices: one for each row of a vector offset, or partitions x elements for an indirect view."""
    inside: Array | None = None
    """For each step of the first dim, whether it is in bounds. None if all of them are."""

    def with_offset(self, offset: int) -> Place:
        """This place moved by a run-time offset of `offset` bytes."""
        index = offset // self._step if self._step else 0
        place = Place(self.access, wrap(self.address + offset, 64), self.tensor, index)
        return place.check_bounds()

    def with_indices(self, tile: Array, engine: str) -> Place:
        """This place with the indices of an index tile. An indirect view shares them among a group of partitions."""
        values = tile.reshape(len(tile), -1).astype(np.int64)
        if self._is_vector:
            indices = values.T.ravel()[: self.access.partitions].reshape(self.access.partitions)
        else:
            group = 32 if engine == "tensor" else 16
            partitions, elements = np.indices(self.access.shape[:2], sparse=True)
            rows = np.minimum(partitions // group * group + elements % group, len(values) - 1)
            indices = values[rows, elements // group]
        return Place(self.access, self.address, self.tensor, None, indices).check_bounds()

    def check_bounds(self) -> Place:
        """Set `inside` and return this place. A negative offset or index is always out of bounds."""
        access, tensor = self.access, self.tensor
        shape, _, strides, (low, high) = pattern_of(access)
        origin = tensor.address + tensor.partition * PARTITION_PITCH

        def fits(starts: Array | int) -> Array | bool:
            if not access.on_chip:
                return (starts >= origin - low) & (starts <= origin + tensor.buffer.bytes - high)
            partition, byte = divmod(starts - origin, PARTITION_PITCH)
            in_row = (byte >= -low) & (byte <= tensor.buffer.bytes - high)
            return (partition >= 0) & (partition < tensor.buffer.partitions) & in_row

        if self.indices is None:
            last = self.address + (strides[0] * (shape[0] - 1) if shape else 0)
            positive = (self.index or 0) >= 0
            if not (positive and fits(self.address) and fits(last)):
                self.inside = np.asarray(fits(self._starts()) & positive)
            return self
        if not self._is_vector:
            low, high = 0, access.dtype.size
        largest = MAX_OFFSET // (abs(self._step) or 1)  # a larger index would wrap
        fitting = np.asarray(fits(self._starts()) & (self.indices >= 0) & (self.indices <= largest))
        inside = np.asarray(fitting.reshape(shape[0], -1).all(axis=1))
        self.inside = None if inside.all() else inside
        return self

    def addresses(self) -> Array:
        """The address of each element's first byte, in the shape of the access."""
        shape, _, strides, _ = pattern_of(self.access)
        addresses = self._starts()
        for count, stride in zip(shape[addresses.ndim :], strides[addresses.ndim :]):
            addresses = addresses[..., None] + np.arange(count) * stride
        return addresses.reshape(shape)

    def view(self, space: Space) -> Array | None:
        """A view of the elements, or None unless they form one strided pattern inside their tensor."""
        return space.view(self.access, self.address) if self.indices is None and self.inside is None else None

    def load(self, space: Space) -> Array:
        """The elements, as a view if possible and otherwise gathered. Skipped rows hold arbitrary values."""
        if (view := self.view(space)) is not None:
            return view
        if rows := self._rows(space):
            table, indices = rows
            return table[indices]
        return space.gather(self._bytes()).view(self.access.dtype.numpy).reshape(self.access.shape)

    def store(self, space: Space, values: Array, mask: Array | None = None) -> None:
        """Write `values`, of the access's shape and dtype, where `mask` is true."""
        if (view := self.view(space)) is not None:
            np.copyto(view, values, where=True if mask is None else mask)
        elif mask is None and (rows := self._rows(space)):
            rows[0][rows[1]] = values
        elif mask is not None and (chosen := _whole_rows(mask)) is not None and (rows := self._rows(space)):
            rows[0][rows[1][chosen]] = values[chosen]
        else:
            addresses = self._bytes()
            data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(addresses.shape)
            space.scatter(*((addresses, data) if mask is None else (addresses[mask], data[mask])))

    def scatter_passes(self) -> Array | None:
        """For a scatter whose rows collide, the pass of each row: later than the earlier rows that it overlaps."""
        if self.indices is None or not self._is_vector:
            return None
        low, high = pattern_of(self.access).row_span
        order = np.argsort(self.indices, kind="stable")
        order = order if self.inside is None else order[self.inside[order]]
        gaps = np.diff(self.indices[order]) * abs(self._step)
        if (gaps >= high - low).all():
            return None
        if ((gaps > 0) & (gaps < high - low)).any():
            return np.arange(len(self.indices))
        passes = np.zeros(len(self.indices), np.int64)
        for position in np.flatnonzero(gaps == 0):
            passes[order[position + 1]] = passes[order[position]] + 1
        return passes

    def broadcast_rows(self, rows: Array) -> Array:
        """Broadcast one value for each step of the first dim to the shape of the access."""
        shape = self.access.shape
        return np.broadcast_to(rows.reshape(shape[:1] + (1,) * (len(shape) - 1)), shape)

    @property
    def in_bounds_mask(self) -> Array | None:
        """`inside` for each element, or None if all are in bounds."""
        return None if self.inside is None else self.broadcast_rows(self.inside)

    @property
    def _step(self) -> int:
        return wrap(self.access.dynamic.step, 64) if self.access.dynamic else 0

    @property
    def _is_vector(self) -> bool:
        return self.access.dynamic is not None and self.access.dynamic.kind == "vector"

    def _starts(self) -> Array:
        """The address of each step of the first dim; for an indirect view, of the first two."""
        if self.indices is not None and self._is_vector:
            return np.asarray(self.address + self.indices * self._step)
        strides = pattern_of(self.access).strides
        rows = self.address + np.arange(self.access.partitions) * (strides[0] if strides else 0)
        return rows if self.indices is None else rows[:, None] + self.indices * self._step

    def _bytes(self) -> Array:
        return self.addresses()[..., None] + np.arange(self.access.dtype.size)

    def _rows(self, space: Space) -> tuple[Array, Array] | None:
        """For a vector offset: a view with a row for each index in use, and the row of each step in it."""
        if self.indices is None or not isinstance(space, Hbm):
            return None
        used = self.indices if self.inside is None else self.indices[self.inside]
        if not used.size:
            return None
        first, last = int(used.min()), int(used.max())
        shape, dtype, strides, _ = pattern_of(self.access)
        start = self.address + first * self._step
        table = space.window((last - first + 1, *shape[1:]), dtype, (self._step, *strides[1:]), start)
        indices = self.indices if self.inside is None else np.where(self.inside, self.indices, first)
        return None if table is None else (table, indices - first)


def whole_tensor(tensor: Tensor) -> Place:
    """The place that covers every byte of a tensor."""
    buffer = tensor.buffer
    dims = ((1, buffer.partitions if buffer.on_chip else 1), (1, buffer.bytes))
    access = Access.of(buffer.memory, UINT8, dims, tensor.partition)
    return Place(access, tensor.partition * PARTITION_PITCH + tensor.address, tensor)


def has_dense_rows(access: Access) -> bool:
    """Whether each step of the first dim is one contiguous run of elements."""
    return access.free_dims in ((), ((1, access.free_size),))


def dense_rectangle(access: Access) -> tuple[int, int] | None:
    """The rows and the bytes per row that an access covers, or None if it leaves gaps. In HBM there is one row."""
    if not access.on_chip:
        is_dense = merge_dims(access.dims) in ((), ((1, access.size),))
        return (1, access.size * access.dtype.size) if is_dense else None
    is_dense = has_dense_rows(access) and (access.partitions == 1 or access.dims[0][0] == 1)
    return (access.partitions, access.free_size * access.dtype.size) if is_dense else None


def _whole_rows(mask: Array) -> Array | None:
    """The rows that a mask selects, or None if it selects only part of some row."""
    rows = mask.reshape(len(mask) if mask.ndim else 1, -1)
    chosen: Array = rows[:, 0]
    return chosen if (rows == chosen[:, None]).all() else None
