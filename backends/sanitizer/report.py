"""Findings: where the run stands when one is made, and where bad data came from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.diagnostics import DeviceError, Site, diagnose, warn
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.devices import PARTITION_PITCH

CLEAN, ELSEWHERE, FRESH = 0, 254, 255
"""Each byte has a tag: CLEAN if its value is defined, FRESH if nothing has written it, else that of an `Origin`."""


class Trip(NamedTuple):
    loop: int
    site: Site
    number: int


class Moment(NamedTuple):
    """One run of one instruction."""

    core: int
    site: Site
    trips: tuple[Trip, ...]


class Origin(NamedTuple):
    """Why some data is not defined. It is a finding only once the data reaches an output or an address."""

    description: str
    error: DeviceError | None = None
    """The finding, if it belongs to the place where the data went bad and not to the place that it reaches."""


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


def first_of(chosen: Array) -> tuple[int, ...]:
    """The index of the first element that is not zero."""
    return tuple(int(index) for index in np.unravel_index(np.argmax(chosen != 0), chosen.shape))


def first_address(place: Place, chosen: Array) -> int:
    """That of the first of the chosen bytes of a place."""
    first = first_of(chosen)
    return int(place.addresses()[first[:-1]]) + first[-1]


class Reporter:
    """Makes the diagnostics of one run."""

    def __init__(self, cores: int) -> None:
        self.trips: tuple[Trip, ...] = ()
        """The open loops, outermost first. All engines and cores are in the same trip."""
        self._cores = cores
        self._warned: set[tuple[str, Site]] = set()
        self._tags: dict[Hashable, int] = {}
        self._origins = {ELSEWHERE: Origin("memory that nothing wrote")}

    def now(self, core: int, site: Site) -> Moment:
        return Moment(core, site, self.trips)

    def error(self, code: str, moment: Moment, message: str, notes: Iterable[str] = ()) -> DeviceError:
        return DeviceError(diagnose(code, moment.site, message + self.when(moment), notes=notes))

    def has_warned(self, code: str, site: Site) -> bool:
        return (code, site) in self._warned

    def warn(self, code: str, moment: Moment, message: str, notes: Iterable[str] = ()) -> None:
        """A line gives each warning once a run."""
        site = moment.site
        if not self.has_warned(code, site):
            self._warned.add((code, site))
            warn(diagnose(code, site, message + self.when(moment), notes=notes))

    def when(self, moment: Moment) -> str:
        parts = [f"on core {moment.core}"] if self._cores > 1 else []
        parts += [f"in trip {trip.number} of the loop at {trip.site}" for trip in moment.trips]
        return "".join(f", {part}" for part in parts)

    def tag(self, key: Hashable, origin: Callable[[], Origin]) -> int:
        """The tag of an origin. Only those whose data is read take one, and if they run out the rest share the last."""
        if key not in self._tags:
            if len(self._origins) >= ELSEWHERE:
                return ELSEWHERE
            tag = self._tags[key] = len(self._origins)
            self._origins[tag] = origin()
        return self._tags[key]

    def tag_of_read(self, cause: str, moment: Moment, origin: Callable[[], Origin]) -> int:
        """The tag of data that went bad at a read: one for each such read while tags are plenty, then for each line."""
        return self.tag((cause, len(self._origins) if len(self._origins) < ELSEWHERE // 2 else moment.site), origin)

    def undefined(self, code: str, moment: Moment, message: str, tag: int) -> DeviceError:
        """The finding for data with this tag. `message` says what it has reached."""
        origin = self._origins[tag]
        return origin.error or self.error(code, moment, message, [f"the value comes from {origin.description}"])
