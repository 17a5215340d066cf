"""Address spaces: the partitions of an on-chip memory, and one flat, sparse HBM.

An address on chip is `partition * PARTITION_PITCH + byte`. Memory that nothing has written holds zeros.
"""

from __future__ import annotations

import mmap
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nki_compiler.backends.faults import fault
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS, PSUM_BYTES, Device
from nki_compiler.target.forms import Access

Array: TypeAlias = NDArray[Any]

CACHE_LINE = 64
_PAGE = 4096


class Pattern(NamedTuple):
    """An access in NumPy's terms, with strides in units of addresses."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    row_span: tuple[int, int]
    """The range of bytes that one step of the first dim touches, relative to its address."""


@lru_cache(maxsize=4096)
def pattern_of(access: Access) -> Pattern:
    size = access.dtype.size
    steps = [0 if count == 1 and abs(step) > PARTITION_PITCH else step for step, count in access.dims]  # unused steps
    strides = [step * size for step in steps]
    if access.on_chip and strides:
        strides[0] = steps[0] * PARTITION_PITCH
    extents = [step * size * (count - 1) for step, count in access.dims[1:]]
    row_span = sum(extent for extent in extents if extent < 0), size + sum(extent for extent in extents if extent > 0)
    return Pattern(access.shape, access.dtype.numpy, tuple(strides), row_span)


def zero_bytes(count: int) -> Array:
    """Zeros that start on a cache line. A large block costs only the pages that are touched."""
    block = np.zeros(count + CACHE_LINE, np.uint8)
    start = -block.__array_interface__["data"][0] % CACHE_LINE
    return block[start : start + count]


@dataclass(slots=True, eq=False)
class OnChipSpace:
    """A rectangle of SBUF or PSUM: a whole memory or one tile. Outside it, reads give zeros and writes are dropped."""

    data: Array
    partitions: int
    width: int
    pitch: int
    """The distance in `data` from one partition to the next, in bytes."""
    origin: int = 0
    """The address of its first byte."""
    start: int = 0
    """The offset of that byte in `data`."""

    @staticmethod
    def whole(memory: str, device: Device) -> OnChipSpace:
        width = PSUM_BYTES if memory == "psum" else device.sbuf_bytes
        pitch = width + CACHE_LINE  # the padding spreads a tile's partitions over the sets of the host's cache
        pages = mmap.mmap(-1, PARTITIONS * pitch, access=mmap.ACCESS_COPY)  # NumPy would ask for huge pages
        return OnChipSpace(np.frombuffer(pages, np.uint8), PARTITIONS, width, pitch)

    def view(self, access: Access, address: int) -> Array | None:
        """The elements of an access in place, or None if some lie outside."""
        first, byte = divmod(address - self.origin, PARTITION_PITCH)
        shape, dtype, strides, (low, high) = pattern_of(access)
        step = strides[0] // PARTITION_PITCH if shape else 0
        last = first + step * (access.partitions - 1)
        if 0 <= first < self.partitions and 0 <= last < self.partitions and -low <= byte <= self.width - high:
            strides = (step * self.pitch, *strides[1:]) if shape else ()
            return np.ndarray(shape, dtype, self.data, self.start + first * self.pitch + byte, strides)
        return None

    def gather(self, addresses: Array) -> Array:
        """The byte at each address."""
        inside, positions = self._positions(addresses)
        values = np.zeros(addresses.shape, np.uint8)
        values[inside] = self.data[positions]
        return values

    def scatter(self, addresses: Array, values: Array) -> None:
        inside, positions = self._positions(addresses)
        self.data[positions] = values[inside]

    def _positions(self, addresses: Array) -> tuple[Array, Array]:
        partitions, columns = np.divmod(addresses - self.origin, PARTITION_PITCH)
        inside = (partitions >= 0) & (partitions < self.partitions) & (columns < self.width)
        return inside, (self.start + partitions * self.pitch + columns)[inside]


class WideTileSpace(OnChipSpace):
    """A tile whose rows are longer than the partition pitch, which exists only if `tile-too-large` is allowed.

    An address alone does not identify a byte of it, so its accesses must be static, and name their first partition.
    """

    __slots__ = ()

    def view(self, access: Access, address: int) -> Array:
        shape, dtype, strides, _ = pattern_of(access)
        start = address + access.partition * (self.pitch - PARTITION_PITCH)
        return np.ndarray(shape, dtype, self.data, start, (strides[0] // PARTITION_PITCH * self.pitch, *strides[1:]))


class Hbm:
    """HBM as one core sees it: an array for each tensor, and pages between tensors, which are created when written."""

    def __init__(self, regions: Mapping[int, Array], pages: dict[int, Array]) -> None:
        self.regions = regions
        self._starts: list[int] = []
        """The sorted addresses of the regions that are not part of another region."""
        for start in sorted(regions):
            if not self._starts or start >= self._starts[-1] + regions[self._starts[-1]].size:
                self._starts.append(start)
        self._pages = pages

    def view(self, access: Access, address: int) -> Array | None:
        """The elements of an access in place, or None unless they all lie in one tensor."""
        shape, dtype, strides, _ = pattern_of(access)
        return self.window(shape, dtype, strides, address)

    def window(self, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...], address: int) -> Array | None:
        """A strided view at an address, or None unless it lies within one tensor."""
        if not (position := bisect_right(self._starts, address)):
            return None
        start = self._starts[position - 1]
        try:
            return np.ndarray(shape, dtype, self.regions[start], address - start, strides)
        except (TypeError, ValueError, OverflowError):  # NumPy checks the bounds
            return None

    def gather(self, addresses: Array) -> Array:
        """The byte at each address."""
        values = np.zeros(addresses.shape, np.uint8)
        for chosen, start, data in self._arrays_at(addresses, create=False):
            values[chosen] = data[addresses[chosen] - start]
        return values

    def scatter(self, addresses: Array, values: Array) -> None:
        for chosen, start, data in self._arrays_at(addresses, create=True):
            if data.flags.writeable:  # an out-of-bounds write must not change a read-only argument
                data[addresses[chosen] - start] = values[chosen]

    def _arrays_at(self, addresses: Array, create: bool) -> Iterator[tuple[Array, int, Array]]:
        """For each array that holds some of the addresses, yield their mask, the array's address and the array."""
        if not addresses.size:
            return
        between = np.ones(addresses.shape, bool)
        first = max(bisect_right(self._starts, int(addresses.min())) - 1, 0)
        for start in self._starts[first : bisect_right(self._starts, int(addresses.max()))]:
            data = self.regions[start]
            chosen = (addresses >= start) & (addresses < start + data.size)
            between &= ~chosen
            yield chosen, start, data
        if create or self._pages:
            pages = addresses // _PAGE
            for page in np.unique(pages[between]).tolist():
                if create and page not in self._pages:
                    self._pages[page] = np.zeros(_PAGE, np.uint8)
                if page in self._pages:
                    yield between & (pages == page), page * _PAGE, self._pages[page]


Space: TypeAlias = OnChipSpace | Hbm


def fresh_hbm(tables: Sequence[Sequence[Tensor]], inputs: Sequence[Array] | None) -> list[Hbm]:
    """Create the HBM of each core from its tensors. The arguments use `inputs` in place, or zeros if that is None."""
    shared: dict[int, Array] = {}
    for tensors in tables:
        arguments = (tensor for tensor in tensors if tensor.role == "argument")
        shared |= {tensor.address: given.reshape(-1).view(np.uint8) for tensor, given in zip(arguments, inputs or ())}
    in_hbm = [[tensor for tensor in tensors if not tensor.buffer.on_chip] for tensors in tables]
    shared |= _regions(t for own in in_hbm for t in own if t.buffer.memory == "shared_hbm" and t.address not in shared)
    pages: dict[int, Array] = {}
    return [Hbm(shared | _regions(t for t in own if t.buffer.memory == "private_hbm"), pages) for own in in_hbm]


def overlapping(tensors: Sequence[Tensor]) -> list[list[int]]:
    """Group the tensors whose byte ranges overlap, directly or transitively. Gives positions, sorted by address."""
    runs: list[list[int]] = []
    end = -1
    for position in sorted(range(len(tensors)), key=lambda position: tensors[position].address):
        tensor = tensors[position]
        if tensor.address >= end:
            runs.append([])
        runs[-1].append(position)
        end = max(end, tensor.address + tensor.buffer.bytes)
    return runs


def _regions(tensors: Iterable[Tensor]) -> dict[int, Array]:
    """Allocate storage for each tensor, keyed by address. Tensors that overlap through `address=` share storage."""
    listed, regions = list(tensors), dict[int, Array]()
    for run in overlapping(listed):
        first, members = listed[run[0]], [listed[position] for position in run]
        data = _storage(first, max(tensor.address + tensor.buffer.bytes for tensor in members) - first.address)
        regions |= {tensor.address: data[tensor.address - first.address :] for tensor in members}
    return regions


def _storage(tensor: Tensor, size: int) -> Array:
    if tensor.contents is not None:
        return np.frombuffer(bytearray(tensor.contents), np.uint8)
    try:
        return zero_bytes(size)
    except (MemoryError, ValueError, OverflowError):
        message = f"this computer cannot hold the {size:,} bytes of `{tensor.display_name}`"
        raise fault("out-of-host-memory", tensor.site, message) from None


def fresh_memories(
    tables: Sequence[Sequence[Tensor]], device: Device, inputs: Sequence[Array] | None = None
) -> list[dict[str, Space]]:
    """Create the memories of each core, by name. Private and shared HBM are one space."""
    return [
        {
            "sbuf": OnChipSpace.whole("sbuf", device),
            "psum": OnChipSpace.whole("psum", device),
            "private_hbm": hbm,
            "shared_hbm": hbm,
        }
        for hbm in fresh_hbm(tables, inputs)
    ]
