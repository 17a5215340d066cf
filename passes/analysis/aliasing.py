"""Alias analysis: which instructions of a sequence touch the same memory. It serves both dialects."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from nki_compiler.dialects.nki import Buffer, CoreBarrierOp
from nki_compiler.passes.analysis.footprints import Rectangle, natural_pitch, rectangles_in_hbm, rectangles_on_chip
from nki_compiler.passes.analysis.hazards import Hazards, TrackedRectangle
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import HBM, ON_CHIP, Access, Form

TensorT = TypeVar("TensorT", bound=Hashable)
"""What identifies a tensor: its SSA value in `nki`, or its index in the core's table in `trn`."""

_ONE_ROW = 1 << 62
"""The pitch of the address space that pinned HBM tensors share. It has one row, since their own pitches may differ."""


@dataclass(slots=True)
class Allocation:
    """Where a tensor lies in memory."""

    buffer: Buffer
    address: int | None
    """The tensor's first byte, or None if it has no address yet."""
    base: int
    """The offset by which instructions refer to that byte: 0 in `nki`, and the address in `trn`."""
    pinned_partition: int | None
    """The first partition of a pinned tensor, which may alias other pinned tensors. None for any other tensor."""
    is_argument: bool


@dataclass(slots=True)
class _Storage:
    """A tensor's place in the address space of a hazard tracker. Only tensors that share a tracker can alias."""

    buffer: Buffer
    shift: int
    """What to add to an instruction's offset to get an address in the tracker."""
    whole: Rectangle
    hazards: Hazards | None = None
    """For an HBM tensor this is None until the first access, which decides the pitch."""
    pitch: int = 0
    top: int = -1
    """The end of a tile's partitions, if no other tile can lie above it.

    An access that ends there is extended to the last partition, which keeps the tracker's strips in one cell.
    """
    read_only: bool = False
    """Whether nothing in the sequence writes the tensor, so that it causes no dependences and needs no tracker."""
    tracked: TrackedRectangle | None = None
    """For a tile that no other lies above, the rectangle that its `buffer.whole` accesses."""

    def start_tracking(self, access: Access) -> Hazards:
        """Create the tracker of an HBM tensor, with the pitch that suits its first access."""
        buffer = self.buffer
        self.pitch = natural_pitch(access) or buffer.dtype.size * (buffer.shape[-1] if buffer.shape else 1)
        rows = -(-buffer.bytes // self.pitch)
        self.whole = (0, rows, 0, self.pitch)
        self.hazards = Hazards(rows, self.pitch)
        return self.hazards


@dataclass(slots=True)
class _Effect:
    """A read or a write of one operand of a form."""

    index: int
    access: Access
    written: bool
    rectangles: tuple[Rectangle, ...] | None
    """The footprint at offset 0, if the access is static and on chip."""


class AliasAnalysis(Generic[TensorT]):
    """Finds the RAW, WAR and WAW dependences through memory in a sequence of legal instructions.

    Feed it the instructions in program order; it returns each one's dependences. Tiles with addresses alias where their
    bytes overlap, and so do pinned HBM tensors. Any other tensor aliases only itself.
    """

    def __init__(
        self,
        instructions: Iterable[tuple[Form, Sequence[TensorT]]],
        tensors: Iterable[TensorT],
        allocation_of: Callable[[TensorT], Allocation],
    ) -> None:
        """Prepare for a sequence, given as each instruction's form and the tensors of its operands.

        `tensors` lists those that a core_barrier may have to order. It is read only if the sequence has one.
        """
        self._allocation_of = allocation_of
        self._written: set[TensorT] = set()
        """The HBM tensors that may change during the sequence."""
        hbm_outputs: dict[Form, list[int]] = {}
        for form, operands in instructions:
            if form not in hbm_outputs:
                hbm_outputs[form] = _hbm_outputs_of(form)
            for index in hbm_outputs[form]:
                self._written.add(operands[index])
        self._effects = {form: _effects_of(form) for form in hbm_outputs}
        self._barriers = set(filter(CoreBarrierOp.matches, hbm_outputs))
        self._fenced = list(filter(self._is_fenced, dict.fromkeys(tensors))) if self._barriers else []
        self._written.update(self._fenced)
        self._storages: dict[TensorT, _Storage] = {}
        self._tile_storages: dict[tuple[int, int, int | None], _Storage] = {}
        """Tiles of one type at one address share a storage, and an unrolled loop has few of those."""
        self._shared_trackers = {memory: Hazards(PARTITION_PITCH, PARTITIONS) for memory in ON_CHIP}
        self._shared_trackers |= {memory: Hazards(1, _ONE_ROW) for memory in HBM}

    def add(
        self, number: int, form: Form, offsets: Sequence[int], tensors: Sequence[TensorT]
    ) -> tuple[list[int], list[int]]:
        """Record the next instruction. Returns the numbers of its RAW dependences, and of its WAR and WAW dependences.

        Either list may hold duplicates and `number` itself.
        """
        producers: list[int] = []
        overwritten: list[int] = []
        for effect in self._effects[form]:
            tensor = tensors[effect.index]
            storage = self._storages.get(tensor) or self._new_storage(tensor)
            if (tracked := storage.tracked) is not None and effect.access is storage.buffer.whole:
                if effect.written:
                    tracked.write(number, overwritten)
                else:
                    tracked.read(number, producers)
                continue
            if storage.read_only:
                continue
            hazards = storage.hazards or storage.start_tracking(effect.access)
            record, found = (hazards.write, overwritten) if effect.written else (hazards.read, producers)
            at = offsets[effect.index] + storage.shift
            if effect.rectangles is not None:
                for start, end, low, high in effect.rectangles:
                    record(at + start, at + end, low, PARTITIONS if high == storage.top else high, number, found)
            elif effect.access.is_static:
                for start, end, low, high in rectangles_in_hbm(effect.access, at, storage.pitch):
                    record(start, end, low, high, number, found)
            else:
                record(*storage.whole, number, found)
        if form in self._barriers:
            for tensor in self._fenced:
                self.clobber(number, tensor, producers)
        return producers, overwritten

    def clobber(self, number: int, tensor: TensorT, earlier: list[int]) -> None:
        """Record a write of a whole tensor, and append the accesses that must precede it to `earlier`."""
        storage = self._storages.get(tensor) or self._new_storage(tensor)
        hazards = storage.hazards or storage.start_tracking(storage.buffer.whole)
        hazards.write(*storage.whole, number, earlier)

    def _is_fenced(self, tensor: TensorT) -> bool:
        """Whether a core_barrier orders a tensor. It orders every shared tensor that either core may write."""
        allocation = self._allocation_of(tensor)
        return allocation.buffer.memory == "shared_hbm" and (tensor in self._written or not allocation.is_argument)

    def _new_storage(self, tensor: TensorT) -> _Storage:
        allocation = self._allocation_of(tensor)
        if not allocation.buffer.on_chip:
            storage = self._storage_in_hbm(allocation, tensor in self._written)
        elif allocation.address is None:
            storage = self._storage_on_chip(allocation)
        else:
            key, known = (id(allocation.buffer), allocation.address, allocation.pinned_partition), self._tile_storages
            storage = known.get(key) or known.setdefault(key, self._storage_on_chip(allocation))
        self._storages[tensor] = storage
        return storage

    def _storage_on_chip(self, allocation: Allocation) -> _Storage:
        buffer, start, low = allocation.buffer, allocation.address or 0, allocation.pinned_partition
        if allocation.address is None:
            hazards = Hazards(PARTITION_PITCH, PARTITIONS)
        else:
            hazards = self._shared_trackers[buffer.memory]
        end, shift = start + buffer.bytes, start - allocation.base
        if low is None:
            whole = (start, end, 0, PARTITIONS)
            return _Storage(
                buffer, shift, whole, hazards, 0, buffer.partitions, tracked=TrackedRectangle(hazards, whole)
            )
        return _Storage(buffer, shift, (start, end, low, min(low + buffer.partitions, PARTITIONS)), hazards)

    def _storage_in_hbm(self, allocation: Allocation, is_written: bool) -> _Storage:
        buffer, address = allocation.buffer, allocation.address
        if allocation.pinned_partition is None or address is None:
            return _Storage(buffer, -allocation.base, (0, 0, 0, 0), read_only=not is_written)
        hazards = self._shared_trackers[buffer.memory]
        return _Storage(buffer, address - allocation.base, (0, 1, address, address + buffer.bytes), hazards, _ONE_ROW)


def _hbm_outputs_of(form: Form) -> list[int]:
    """The indices of the operands in HBM that a form writes."""
    return [index for index, access in enumerate(form.accesses) if form.written[index] and not access.on_chip]


def _effects_of(form: Form) -> list[_Effect]:
    """The memory effects of a form, with the reads first, since an instruction reads before it writes."""
    effects = [
        _Effect(index, access, written, rectangles_on_chip(access) if access.on_chip and access.is_static else None)
        for index, (access, written) in enumerate(zip(form.accesses, form.written))
    ]
    return sorted(effects, key=lambda effect: effect.written)
