"""Creates the sanitizer's diagnostics, and records where undefined data came from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.diagnostics import DeviceError, Site, diagnose, warn
from nki_compiler.dialects.trn import Instruction, Tensor
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.devices import PARTITION_PITCH

DEFINED, UNKNOWN_ORIGIN, UNWRITTEN = 0, 254, 255
"""Each byte has a tag: DEFINED, UNWRITTEN if nothing has written it, or else the tag of an `Origin`."""


class Trip(NamedTuple):
    """One iteration of a device loop."""

    loop: int
    site: Site
    number: int


class Instance(NamedTuple):
    """A dynamic instruction instance: one execution of an instruction, on one core and in one trip of each loop."""

    core: int
    site: Site
    trips: tuple[Trip, ...]


class Origin(NamedTuple):
    """The reason why some data is undefined. It is reported only if the data reaches an output or an address."""

    description: str
    error: DeviceError | None = None
    """The finding, if it should be reported where the data became undefined and not where it is used."""
    rank: int | None = None
    """The rank on which the data became undefined, if it came here through a collective."""


def describe(tensor: Tensor) -> str:
    sites = " from ".join(map(str, (tensor.site, *tensor.site.callers())[:3]))
    where = "an argument" if tensor.role == "argument" else f"allocated at {sites}"
    return f"`{tensor.display_name}` ({tensor.buffer.dtype} {tensor.buffer.shape}, {where})"


def element_at(tensor: Tensor, address: int) -> list[int]:
    """The index of the element of a tensor that holds an address."""
    buffer, offset = tensor.buffer, address - tensor.address
    if buffer.on_chip:
        partition, byte = divmod(offset, PARTITION_PITCH)
        offset = (partition - tensor.partition) * buffer.bytes + byte
    return [int(index) for index in np.unravel_index(offset // buffer.dtype.size, buffer.shape)]


def first_nonzero(chosen: Array) -> tuple[int, ...]:
    """The index of the first element that is not zero."""
    return tuple(int(index) for index in np.unravel_index(np.argmax(chosen != 0), chosen.shape))


def first_address(place: Place, chosen: Array) -> int:
    """The address of the first byte of a place that the mask `chosen` selects."""
    first = first_nonzero(chosen)
    return int(place.addresses()[first[:-1]]) + first[-1]


class Reporter:
    """Makes the diagnostics of one run."""

    def __init__(self, cores: int, warned: set[tuple[str, Site]]) -> None:
        """`warned` collects the code and site of each warning, and those in it are not issued again."""
        self.trips: tuple[Trip, ...] = ()
        """The current trip of each active loop, outermost first. All engines and cores are in the same trip."""
        self.last_barrier: Instruction | None = None
        """The loop barrier that the cores have passed, until the branch after it."""
        self._cores = cores
        self._warned = warned
        self._tags: dict[Hashable, int] = {}
        self._origins = {UNKNOWN_ORIGIN: Origin("memory that nothing wrote")}

    def follow_branch(self, op: Instruction, taken: bool) -> Trip | None:
        """Track loop trips, and return the trip that begins, if any. The first branch after a barrier decides that."""
        if self.last_barrier is None:
            return None
        (loop, is_latch), number, self.last_barrier = BarrierRole.of(self.last_barrier), 0, None
        if is_latch and self.trips:
            self.trips, number = self.trips[:-1], self.trips[-1].number + 1
        if taken != is_latch:
            return None
        self.trips += (Trip(loop, op.site, number),)
        return self.trips[-1]

    def now(self, core: int, site: Site) -> Instance:
        return Instance(core, site, self.trips)

    def error(self, code: str, instance: Instance, message: str, notes: Iterable[str] = ()) -> DeviceError:
        return DeviceError(diagnose(code, instance.site, message + self.when(instance), notes=notes))

    def has_warned(self, code: str, site: Site) -> bool:
        return (code, site) in self._warned

    def warn(self, code: str, instance: Instance, message: str, notes: Iterable[str] = ()) -> None:
        """Issue a warning, at most once per run for each code and site."""
        site = instance.site
        if not self.has_warned(code, site):
            self._warned.add((code, site))
            warn(diagnose(code, site, message + self.when(instance), notes=notes))

    def when(self, instance: Instance) -> str:
        """The end of a message that names an instance's core and trips."""
        parts = [f"on core {instance.core}"] if self._cores > 1 else []
        parts += [f"in trip {trip.number} of the loop at {trip.site}" for trip in instance.trips]
        return "".join(f", {part}" for part in parts)

    def tag(self, key: Hashable, origin: Callable[[], Origin]) -> int:
        """The tag of an origin, allocated on first use. Once all tags are taken, new origins get UNKNOWN_ORIGIN."""
        if key not in self._tags:
            if len(self._origins) >= UNKNOWN_ORIGIN:
                return UNKNOWN_ORIGIN
            tag = self._tags[key] = len(self._origins)
            self._origins[tag] = origin()
        return self._tags[key]

    def origin(self, tag: int) -> Origin:
        return self._origins[tag]

    def tag_of_read(self, cause: str, instance: Instance, origin: Callable[[], Origin]) -> int:
        """The tag of data that became undefined at a read.

        Each such read gets its own tag until half of all tags are taken. After that, the reads of one site share a tag.
        """
        return self.tag(
            (cause, len(self._origins) if len(self._origins) < UNKNOWN_ORIGIN // 2 else instance.site), origin
        )

    def undefined(self, code: str, instance: Instance, message: str, tag: int) -> DeviceError:
        """The error for undefined data with this tag. `message` says where the data is used."""
        origin = self._origins[tag]
        sender = "" if origin.rank is None else f"rank {origin.rank}, and there from "
        return origin.error or self.error(
            code, instance, message, [f"the value comes from {sender}{origin.description}"]
        )
