"""Conflicts through memory between the instructions of a sequence, in either dialect. They must be legal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nki_compiler.dialects.nki import Buffer
from nki_compiler.passes.analysis.footprints import Rectangle, natural_pitch, rectangles_in_hbm, rectangles_on_chip
from nki_compiler.passes.analysis.hazards import Hazards
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import Access, Form

_ONE_ROW = 1 << 62
"""Pinned tensors in HBM share a plane of one row, since they need not agree on a pitch."""


@dataclass(slots=True)
class Storage:
    """Where a tensor lies in the plane whose hazards it shares."""

    buffer: Buffer
    shift: int
    """What turns an instruction's offset or address into a position in the plane."""
    whole: Rectangle
    hazards: Hazards | None = None
    """None until the first access, for a tensor in HBM, whose pitch that access decides."""
    pitch: int = 0
    top: int = -1
    """The end of a tile's partitions, if no other tile lies above. Counting those in keeps strips from splitting."""


_Step = tuple[int, Access, bool, tuple[Rectangle, ...] | None]


class Conflicts:
    """Instructions are told in order, and learn which earlier ones they must stay behind."""

    def __init__(self) -> None:
        self._planes: dict[str, Hazards] = {}
        self._plans: dict[Form, list[_Step]] = {}

    def storage(self, buffer: Buffer, address: int | None, base: int, pinned_partition: int | None = None) -> Storage:
        """The storage of a tensor whose first byte instructions call `base`.

        Tiles with an `address` share the plane of their memory, and so do pinned tensors in HBM.
        """
        size = buffer.bytes
        if not buffer.on_chip:
            if pinned_partition is None or address is None:
                return Storage(buffer, -base, (0, 0, 0, 0))
            plane = self._plane(buffer.memory, 1, _ONE_ROW)
            return Storage(buffer, address - base, (0, 1, address, address + size), plane, _ONE_ROW)
        extent = (PARTITION_PITCH, PARTITIONS)
        plane = Hazards(*extent) if address is None else self._plane(buffer.memory, *extent)
        start = address or 0
        if pinned_partition is None:
            return Storage(buffer, start - base, (start, start + size, 0, PARTITIONS), plane, 0, buffer.partitions)
        partitions = (pinned_partition, min(pinned_partition + buffer.partitions, PARTITIONS))
        return Storage(buffer, start - base, (start, start + size, *partitions), plane)

    def add(
        self, number: int, form: Form, offsets: Sequence[int], storages: Sequence[Storage | None]
    ) -> tuple[list[int], list[int]]:
        """Gives the instructions whose results this one reads, and those whose reads or writes it overwrites.

        Either list may hold repeats and `number` itself. A storage of None is one that nothing writes.
        """
        producers: list[int] = []
        overwritten: list[int] = []
        for index, access, written, on_chip in self._plans.get(form) or self._plan(form):
            storage = storages[index]
            if storage is None:
                continue
            hazards = storage.hazards or _open(storage, access)
            touch, found = (hazards.write, overwritten) if written else (hazards.read, producers)
            at = offsets[index] + storage.shift
            if on_chip is not None:
                for start, end, low, high in on_chip:
                    touch(at + start, at + end, low, PARTITIONS if high == storage.top else high, number, found)
            elif access.is_static:
                for start, end, low, high in rectangles_in_hbm(access, at, storage.pitch):
                    touch(start, end, low, high, number, found)
            else:
                touch(*storage.whole, number, found)
        return producers, overwritten

    def claim(self, number: int, storage: Storage, earlier: list[int]) -> None:
        """Count `number` as a write of a whole tensor, and add the accesses that it follows to `earlier`."""
        hazards = storage.hazards or _open(storage, storage.buffer.whole)
        hazards.write(*storage.whole, number, earlier)

    def _plane(self, memory: str, length: int, depth: int) -> Hazards:
        return self._planes.get(memory) or self._planes.setdefault(memory, Hazards(length, depth))

    def _plan(self, form: Form) -> list[_Step]:
        steps: list[_Step] = [
            (index, access, written, rectangles_on_chip(access) if access.on_chip and access.is_static else None)
            for index, (access, written) in enumerate(zip(form.accesses, form.written))
        ]
        steps.sort(key=lambda step: step[2])  # an instruction reads before it writes
        self._plans[form] = steps
        return steps


def _open(storage: Storage, access: Access) -> Hazards:
    buffer = storage.buffer
    storage.pitch = natural_pitch(access) or buffer.dtype.size * (buffer.shape[-1] if buffer.shape else 1)
    storage.whole = (0, -(-buffer.bytes // storage.pitch), 0, storage.pitch)
    storage.hazards = Hazards(storage.whole[1], storage.pitch)
    return storage.hazards
