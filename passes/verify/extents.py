"""How far an access reaches, and how far its buffer does."""

from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from nki_compiler.dialects import nki
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import Access


class Reach(NamedTuple):
    """What an access needs of its buffer, from its offset."""

    start: int
    end: int
    first_partition: int
    last_partition: int
    alignment: int
    is_plain: bool
    """It has no fault of its own, and the numbers above are all that there is to check."""


@lru_cache(maxsize=1 << 12)
def reach_of(access: Access, is_compute: bool = False) -> Reach:
    rows = (access.partitions - 1) * access.dims[0][0] if access.on_chip and access.dims else 0
    first, last = sorted((access.partition, access.partition + rows))
    is_plain = access.is_static and last < PARTITIONS and not has_wrong_step(access, is_compute)
    return Reach(*access.span, first, last, access.dtype.size, is_plain)


def extent_of(value: SSAValue) -> tuple[int, int, int]:
    """The bytes of a buffer, its first partition, and the one past its last."""
    buffer, owner = nki.buffer_of(value), value.owner
    pinned: Any = getattr(owner, "properties", {}).get("pinned")
    first = pinned.data[0] if pinned and buffer.on_chip else 0
    return buffer.bytes, first, first + buffer.partitions


def is_inside(access: Access, buffer: SSAValue, offset: int) -> bool:
    """Whether an access is static and sound, so that the stateful rules can follow it."""
    reach, (size, lowest, highest) = reach_of(access), extent_of(buffer)
    fits = 0 <= lowest <= reach.first_partition <= reach.last_partition < highest
    return reach.is_plain and fits and -reach.start <= offset <= min(size, PARTITION_PITCH) - reach.end


def has_wrong_step(access: Access, is_compute: bool) -> bool:
    """Skew is always a fault. A DMA may take a slice that skips partitions, and a compute engine may not."""
    if not access.on_chip or not access.dims:
        return False
    step, is_taken = access.dims[0][0], access.partitions > 1 or (0, 1) in access.slots
    return bool(access.skew) or (is_taken and (step != 1 if is_compute else step < 1))
