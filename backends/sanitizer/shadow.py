"""Shadow memory: one byte of metadata for each byte of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Hbm, OnChipSpace, Place, Space
from nki_compiler.backends.semantics.casts import unsigned
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.dtypes import DType

_NOTHING: Array = np.zeros(0, np.uint8)


class Extent(NamedTuple):
    """A rectangle of one memory, in partitions and bytes. In HBM it has one row."""

    on_chip: bool
    partition: int
    address: int
    rows: int
    width: int

    @staticmethod
    def of(tensor: Tensor) -> Extent:
        buffer = tensor.buffer
        rows = buffer.partitions if buffer.on_chip else 1
        return Extent(buffer.on_chip, tensor.partition, tensor.address, rows, buffer.bytes)

    @staticmethod
    def around(parts: Sequence[Extent]) -> Extent:
        partition, address = min(part.partition for part in parts), min(part.address for part in parts)
        rows = max(part.partition + part.rows for part in parts) - partition
        width = max(part.address + part.width for part in parts) - address
        return Extent(parts[0].on_chip, partition, address, rows, width)

    def covers(self, other: Extent) -> bool:
        return Extent.around([self, other]) == self

    def contains(self, address: int) -> bool:
        partition, byte = divmod(address, PARTITION_PITCH) if self.on_chip else (0, address)
        return 0 <= partition - self.partition < self.rows and 0 <= byte - self.address < self.width


def repeated(byte: int, dtype: DType) -> int:
    """The integer of an element's size whose bytes all equal `byte`."""
    return byte * (0x0101010101010101 >> 64 - 8 * dtype.size)


def bytes_of(words: Array) -> Array:
    """View a C-contiguous array as bytes, with one more dim for the bytes of each element."""
    return words.reshape(-1).view(np.uint8).reshape(*words.shape, words.itemsize)


class Shadow:
    """The shadow bytes of a tensor or an extent, accessed through the machine's places as words of an element's size.

    Most shadows have one value throughout, and take no storage. Storage holds each byte XOR `base`, so new storage is
    all zeros, and a huge tensor costs only the pages that are touched.
    """

    __slots__ = ("_bytes_until_check", "_data", "_subject", "base", "space")

    def __init__(self, subject: Tensor | Extent, byte: int) -> None:
        self._subject = subject
        self.base = byte
        self.space: Space | None = None
        """None while every byte is `base`."""

    @property
    def extent(self) -> Extent:
        return self._subject if isinstance(self._subject, Extent) else Extent.of(self._subject)

    def reset(self, byte: int) -> None:
        self.base, self.space = byte, None
        self._data = _NOTHING

    def holds(self, place: Place, byte: int) -> bool:
        """Whether every byte of a place has this value."""
        if self.space is None:
            return self.base == byte
        dtype = place.access.dtype
        return bool((place.load(self.space).view(unsigned(dtype)) == repeated(byte ^ self.base, dtype)).all())

    def load(self, place: Place) -> Array:
        """The shadow bytes of a place, as a new C-contiguous array of words."""
        dtype = place.access.dtype
        if self.space is None:
            return np.full(place.access.shape, repeated(self.base, dtype), unsigned(dtype))
        words = np.array(place.load(self.space).view(unsigned(dtype)), order="C")
        words ^= repeated(self.base, dtype)
        return words

    def store(self, place: Place, words: Array, mask: Array | None = None) -> None:
        access = place.access
        differences = np.asarray(words ^ repeated(self.base, access.dtype)).view(access.dtype.numpy)
        place.store(self.space or self._allocate(), np.broadcast_to(differences, access.shape), mask)
        self._maybe_compact(place)

    def fill(self, place: Place, byte: int, mask: Array | None = None) -> None:
        if self.space is None and byte == self.base:
            return
        dtype = place.access.dtype
        view = place.view(self.space or self._allocate()) if mask is None else None
        if view is None:
            self.store(place, np.array(repeated(byte, dtype), unsigned(dtype)), mask)
        else:
            view.view(unsigned(dtype)).fill(repeated(byte ^ self.base, dtype))
            self._maybe_compact(place)

    def _allocate(self) -> Space:
        extent = self.extent
        self._bytes_until_check = extent.rows * extent.width
        self._data = np.zeros(self._bytes_until_check, np.uint8)
        origin = extent.partition * PARTITION_PITCH + extent.address
        chip = OnChipSpace(self._data, extent.rows, extent.width, extent.width, origin)
        self.space = chip if extent.on_chip else Hbm({origin: self._data}, {})
        return self.space

    def _maybe_compact(self, place: Place) -> None:
        """Drop the storage if it has become uniform. This is tested once for each shadow's worth of bytes written."""
        self._bytes_until_check -= place.access.size * place.access.dtype.size
        if self._bytes_until_check <= 0:
            self._bytes_until_check, first = self._data.size, int(self._data[0])
            if self._data[-1] == first and self._data.min() == self._data.max():
                self.reset(self.base ^ first)
