"""Where a plain run keeps each tile, so that NumPy finds it contiguous and in the host's cache.

| a tile that is                                               | lives                                            |
|--------------------------------------------------------------|--------------------------------------------------|
| placed with `address=`                                       | at that address, in one image of its memory      |
| only ever a copy of part of a tensor that nothing writes     | in that tensor: the DMA is left out              |
| first overwritten whole, and used between two branches only  | in the slab of its size that was freed last      |
| anything else                                                | in a slab shared by the tiles of the same place  |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nki_compiler.backends.memory import Array, Hbm, OnChipSpace, Space
from nki_compiler.backends.memory.spaces import CACHE_LINE, zero_bytes
from nki_compiler.dialects.trn import Placement, Tensor
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS
from nki_compiler.target.forms import Access, Form

ARENA = -1
"""The block that holds all slabs. Every other block is a tensor in HBM, and goes by its address."""

_OVERWRITING = {
    *("dma_copy", "dma_transpose", "nc_matmul", "nc_transpose", "activation", "iota", "memset", "reciprocal"),
    *("scalar_tensor_tensor", "tensor_copy", "tensor_reduce", "tensor_scalar", "tensor_tensor"),
}
"""Instructions known to write all of `dst` and read none of it. Leaving one out costs only speed."""
_LONG_ROW = 512
_FEW_READS = 2
"""Reading rows where they lie beats copying them first if they are this many bytes long, and read this few times."""


class Home(NamedTuple):
    """A rectangle of a block, and the place on chip that it stands for."""

    block: int
    start: int
    pitch: int
    partitions: int
    width: int
    partition: int = 0
    address: int = 0

    def space(self, data: Array) -> OnChipSpace:
        origin = self.partition * PARTITION_PITCH + self.address
        return OnChipSpace(data, self.partitions, self.width, self.pitch, origin, self.start)


class Homes:
    """The homes of one core's tiles."""

    def __init__(
        self,
        tensors: Sequence[Tensor],
        forms: Sequence[Form],
        placements: Sequence[Placement],
        stretches: Sequence[int],
        written: Collection[int],
    ) -> None:
        """`stretches` numbers, for each instruction, the code between two branches that it stands in.

        `written` holds the addresses of the tensors in HBM that any core writes.
        """
        self.of: dict[int, Home] = {}
        """By the tile's position in `tensors`."""
        self.forwarded: set[int] = set()
        """The positions of the DMAs that need not run."""
        self.arena_bytes = 0
        self._tensors, self._forms, self._placements, self._written = tensors, forms, placements, written
        self._overwrites: dict[Form, tuple[int, int] | None] = {}
        uses, writes = defaultdict(list), [0] * len(tensors)
        for position, (form, placement) in enumerate(zip(forms, placements)):
            for number, is_written in zip(placement.tensors, form.written):
                uses[number].append(position)
                writes[number] += is_written
        images, places, lives = self._images(), {}, []
        for number, positions in uses.items():
            tile, first, last = tensors[number], positions[0], positions[-1]
            if not tile.buffer.on_chip:
                continue
            if tile.role == "pinned":
                self.of[number] = images[tile.buffer.memory]
            elif stretches[first] != stretches[last] or not self._is_overwritten(number, first):
                place = (tile.buffer.memory, tile.partition, tile.address, tile.buffer.partitions, tile.buffer.bytes)
                if place not in places:
                    places[place] = self._slab(tile, self.reserve(tile.buffer.partitions * tile.buffer.bytes))
                self.of[number] = places[place]
            elif writes[number] > 1 or not self._forward(number, first, reads=len(positions) - 1):
                lives += [(2 * first, number), (2 * last + 1, number)]
        self._recycle(sorted(lives))

    def reserve(self, size: int) -> int:
        """The start of so many new bytes of the arena."""
        start = self.arena_bytes
        self.arena_bytes += -(-size // CACHE_LINE) * CACHE_LINE
        return start

    def _slab(self, tile: Tensor, start: int) -> Home:
        buffer = tile.buffer
        return Home(ARENA, start, buffer.bytes, buffer.partitions, buffer.bytes, tile.partition, tile.address)

    def _images(self) -> dict[str, Home]:
        widths: dict[str, int] = {}
        for tile in self._tensors:
            if tile.role == "pinned" and tile.buffer.on_chip:
                widths[tile.buffer.memory] = max(widths.get(tile.buffer.memory, 0), tile.address + tile.buffer.bytes)
        pitches = {memory: (width // CACHE_LINE + 1 | 1) * CACHE_LINE for memory, width in widths.items()}
        return {
            memory: Home(ARENA, self.reserve(PARTITIONS * pitch), pitch, PARTITIONS, widths[memory])
            for memory, pitch in pitches.items()
        }

    def _recycle(self, events: Sequence[tuple[int, int]]) -> None:
        """A life starts at an even time and ends at an odd one."""
        free: defaultdict[int, list[int]] = defaultdict(list)
        for time, number in events:
            tile = self._tensors[number]
            size = tile.buffer.partitions * tile.buffer.bytes
            if time % 2:
                free[size].append(self.of[number].start)
            else:
                self.of[number] = self._slab(tile, free[size].pop() if free[size] else self.reserve(size))

    def _is_overwritten(self, number: int, position: int) -> bool:
        """Whether an instruction writes all of a tile, and reads none of it."""
        form, numbers, buffer = self._forms[position], self._placements[position].tensors, self._tensors[number].buffer
        if form not in self._overwrites:
            self._overwrites[form] = _overwritten_rectangle(form)
        covers = self._overwrites[form] == (buffer.partitions, buffer.bytes)
        return covers and numbers[0] == number and numbers.count(number) == 1

    def _forward(self, number: int, position: int, reads: int) -> bool:
        """Let a tile that a DMA fills be that DMA's source, if that is safe and faster."""
        form, (addresses, numbers, _) = self._forms[position], self._placements[position]
        if form.kind != "dma_copy" or not form.is_static:
            return False
        (dst, src), tile, source = form.accesses, self._tensors[number], self._tensors[numbers[1]]
        if src.on_chip or src.dtype is not dst.dtype or source.address in self._written or source.role == "pinned":
            return False
        if src.partitions != dst.partitions or not has_dense_rows(src) or not src.dims:
            return False
        width = tile.buffer.bytes
        pitch = src.dims[0][0] * src.dtype.size if src.partitions > 1 else width
        if pitch != width and (pitch < width or width < _LONG_ROW or reads > _FEW_READS):
            return False
        start = addresses[1] - source.address
        self.of[number] = Home(source.address, start, pitch, src.partitions, width, tile.partition, tile.address)
        self.forwarded.add(position)
        return True


class Storage(dict[tuple[Home | None, ...], list[Space]]):
    """The memory of one core in one run. Indexed by the homes of some operands, None for HBM, it gives their spaces."""

    def __init__(self, homes: Homes, hbm: Hbm) -> None:
        self.blocks = {**hbm.regions, ARENA: zero_bytes(homes.arena_bytes)}
        self._hbm = hbm

    def __missing__(self, homes: tuple[Home | None, ...]) -> list[Space]:
        spaces: list[Space] = [home.space(self.blocks[home.block]) if home else self._hbm for home in homes]
        return self.setdefault(homes, spaces)


def has_dense_rows(access: Access) -> bool:
    return access.free_dims in ((), ((1, access.free_size),))


def _overwritten_rectangle(form: Form) -> tuple[int, int] | None:
    """The partitions and bytes that a form's `dst` covers without a gap, if its old contents cannot matter."""
    options = form.options
    keeps = options.get("accumulate") or options.get("dst_rmw_op") or options.get("oob_mode") == "skip"
    if form.kind not in _OVERWRITING or keeps:
        return None
    dst = form.accesses[0]
    dense = dst.is_static and has_dense_rows(dst) and (dst.partitions == 1 or dst.dims[0][0] == 1)
    return (dst.partitions, dst.free_size * dst.dtype.size) if dense else None
