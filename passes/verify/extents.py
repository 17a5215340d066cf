"""The extents of accesses and of buffers, for bounds checks."""

from dataclasses import dataclass
from functools import lru_cache

from xdsl.ir import OpResult, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import NumbersAttr
from nki_compiler.passes.analysis.ranges import Interval
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import Access


@dataclass(frozen=True, slots=True)
class AccessExtent:
    """The bytes `start:end` that an access covers, relative to its offset, and the partitions that it covers."""

    start: int
    end: int
    first_partition: int
    last_partition: int
    alignment: int
    is_regular: bool
    """Whether the access is static and has legal partitions, so that the other fields suffice to check it."""


@dataclass(frozen=True, slots=True)
class BufferExtent:
    """The size of a buffer in bytes (on chip, of each partition), and its half-open range of partitions."""

    size: int
    first_partition: int
    end_partition: int


@lru_cache(maxsize=1 << 12)
def access_extent(access: Access, is_compute: bool = False) -> AccessExtent:
    rows = (access.partitions - 1) * access.dims[0][0] if access.on_chip and access.dims else 0
    first, last = sorted((access.partition, access.partition + rows))
    is_regular = access.is_static and last < PARTITIONS and not has_illegal_partition_step(access, is_compute)
    return AccessExtent(*access.span, first, last, access.dtype.size, is_regular)


def buffer_extent(value: SSAValue) -> BufferExtent:
    buffer, address = nki.buffer_of(value), pinned_address(value)
    return _buffer_extent(buffer.bytes, buffer.partitions, address[0] if address and buffer.on_chip else 0)


@lru_cache(maxsize=1 << 12)
def _buffer_extent(size: int, partitions: int, first_partition: int) -> BufferExtent:
    return BufferExtent(size, first_partition, first_partition + partitions)


def pinned_address(buffer: SSAValue) -> tuple[int, ...] | None:
    """The `address=` of a buffer as (partition, byte), or None if the allocator places it."""
    pinned = buffer.op.properties.get("pinned") if type(buffer) is OpResult else None
    return pinned.data if type(pinned) is NumbersAttr else None


def is_in_bounds(access: Access, buffer: SSAValue, offset: int) -> bool:
    """Whether an access is static, legal and inside its buffer, so that a pass can track the bytes that it touches."""
    extent, bounds = access_extent(access), buffer_extent(buffer)
    return (
        extent.is_regular
        and 0 <= bounds.first_partition <= extent.first_partition <= extent.last_partition < bounds.end_partition
        and -extent.start <= offset <= min(bounds.size, PARTITION_PITCH) - extent.end
    )


def legal_indices(access: Access, buffer: SSAValue, offset: int, step: int) -> Interval:
    """The run-time indices that keep an access inside its buffer. If there are none, `low` exceeds `high`."""
    extent, bounds = access_extent(access), buffer_extent(buffer)
    low, high = -offset - extent.start, bounds.size - offset - extent.end
    if access.on_chip and not step % PARTITION_PITCH:
        low, high = bounds.first_partition - extent.first_partition, bounds.end_partition - 1 - extent.last_partition
        step //= PARTITION_PITCH
    if step < 0:
        low, high, step = -high, -low, -step
    return Interval(-(-low // step), high // step)


def has_illegal_partition_step(access: Access, is_compute: bool) -> bool:
    """A compute engine steps by exactly one partition, and a DMA by any positive whole number of partitions."""
    if not access.on_chip or not access.dims:
        return False
    step, is_used = access.dims[0][0], access.partitions > 1 or (0, 1) in access.slots
    return bool(access.skew) or (is_used and (step != 1 if is_compute else step < 1))
