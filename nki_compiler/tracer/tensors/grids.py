"""Views of a tensor in tile and block coordinates. Creating or indexing one allocates nothing and emits nothing."""

from __future__ import annotations

from numbers import Integral
from typing import Self

from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.tensors.axes import Axis
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.enums import MemoryRegion
from nki_compiler.tracer.values.objects import NKIObject
from nki_compiler.tracer.values.scalars import RuntimeValue
from nki_compiler.tracer.views.patterns import with_dims
from nki_compiler.tracer.views.view import new_view

MAX_RANK_ON_CHIP = 5


class NkiGrid(NKIObject):
    """The base class of tile grids and block grids, which `nl.tiles` and `nl.blocks` create."""

    __slots__ = ("axes", "batch_rank", "source")

    def __init__(self, source: NkiTensor, axes: tuple[Axis, ...], batch_rank: int) -> None:
        self.source = source
        self.axes = axes
        """One axis for each dim of the source."""
        self.batch_rank = batch_rank
        """The number of leading dims that are not tiled. Their coordinates count single elements."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The size, in tiles or blocks, of each dim that can still be indexed."""
        return tuple(axis.length for axis in self.axes if axis.is_indexable)

    @property
    def tile_shape(self) -> tuple[int, ...]:
        """The shape of a full tile, in elements."""
        return tuple(axis.tile for axis in self.axes[self.batch_rank :])

    @property
    def element_shape(self) -> tuple[int, ...]:
        """The number of selected elements along each dim, without the batch dims that an int has indexed."""
        return tuple(axis.elements for dim, axis in enumerate(self.axes) if axis.is_indexable or dim >= self.batch_rank)

    @property
    def dtype(self) -> str:
        return self.source.dtype

    @property
    def buffer(self) -> MemoryRegion:
        return self.source.buffer

    @property
    def is_remainder(self) -> bool:
        """Whether a selected tile is partial, because it reaches the end of the source."""
        return any(axis.last_size < axis.tile for axis in self.axes)

    @property
    def index_step_elements(self) -> tuple[int, ...]:
        """The distance between consecutive coordinates of each dim of `shape`, in source elements."""
        return tuple(axis.coordinate_step for axis in self.axes if axis.is_indexable)

    @property
    def is_data_representable(self) -> bool:
        """Whether one access pattern describes the selection, so that `data` works."""
        return isinstance(self._as_tensor(), NkiTensor)

    @property
    def data(self) -> NkiTensor:
        """The selection as one tensor of shape (P, tile rows, tile columns, F), without tile counts of 1."""
        tensor = self._as_tensor()
        if isinstance(tensor, str):
            message = f"no one access pattern describes these {self.element_shape} elements: {tensor}"
            raise with_diagnostic(ValueError(message), "grid-not-representable")
        return tensor

    def _as_tensor(self) -> NkiTensor | str:
        """Return the selection as a tensor, or the reason why no access pattern describes it."""
        source, first = self.source, self.batch_rank
        access, storage = source.access, source.storage
        if any(axis.is_indexable for axis in self.axes[:first]):
            return "a batch coordinate is still open"
        outer: list[tuple[int, int]] = []
        inner: list[tuple[int, int]] = []
        for dim, axis in enumerate(self.axes[first:], first):
            step, levels = access.dims[dim][0], axis.as_pattern()
            if len(axis.starts) > 1 and axis.last_size < axis.tile:
                if dim == first:
                    return f"its rows of tiles are {axis.tile} and {axis.last_size} high"
                if not axis.is_dense:
                    return "a partial tile follows a gap"
                inner.append((step, axis.elements))
                continue
            if levels is None:
                return "its tiles are not evenly spaced"
            inner.append((step, axis.last_size))
            if not (access.on_chip and dim == 0):
                outer += [(distance * step, count) for distance, count in levels]
            elif storage.fold_height and all(distance % storage.fold_height == 0 for distance, _ in levels):
                row = storage.row_bytes // access.dtype.size
                outer += [(distance // storage.fold_height * row, count) for distance, count in levels]
            elif levels:
                return "its rows of tiles lie in different partitions"
        dims = (inner[0], *outer, *inner[1:])
        if access.on_chip and len(dims) > MAX_RANK_ON_CHIP:
            return f"it needs {len(dims)} dims, and a pattern on chip has {MAX_RANK_ON_CHIP}"
        offsets = [axis.starts[0] * step for axis, (step, _) in zip(self.axes, access.dims)]
        partition = access.partition + (offsets.pop(0) if access.on_chip else 0)
        start = source.start + sum(offsets) * access.dtype.size
        return new_view(NkiTensor, *storage.physical_view(with_dims(access, dims, partition), start))

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> Self:
        """Select by coordinates. An int removes its dim from the grid, and a slice keeps it."""
        keys = key if isinstance(key, tuple) else (key,)
        axes = list(self.axes)
        dims = [dim for dim, axis in enumerate(axes) if axis.is_indexable]
        if len(keys) > len(dims) or not dims:
            advice = "; nl.tiles(block) gives the tiles inside a block" if isinstance(self, NkiBlockGrid) else ""
            message = f"too many coordinates for a grid of shape {self.shape}: {len(keys)}{advice}"
            raise with_diagnostic(IndexError(message), "index-out-of-range")
        for dim, item in zip(dims, keys):
            axes[dim] = (
                axes[dim].select(_coordinates(item, axes[dim].length))._replace(is_indexable=isinstance(item, slice))
            )
        return type(self)(self.source, tuple(axes), self.batch_rank)

    def __repr__(self) -> str:
        shapes = f"shape={self.shape}, tile_shape={self.tile_shape}, element_shape={self.element_shape}"
        return f"{type(self).__name__}({shapes}, dtype={self.dtype}, buffer={self.buffer})"


class NkiTileGrid(NkiGrid):
    """A grid whose coordinates count tiles."""

    __slots__ = ()


class NkiBlockGrid(NkiGrid):
    """A grid whose coordinates count blocks of tiles. `nl.tiles(block)` gives the tiles inside a block."""

    __slots__ = ()

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The shape of a full block, in tiles."""
        return tuple(axis.block for axis in self.axes[self.batch_rank :])


def _is_int(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _coordinates(item: int | slice, count: int) -> range:
    if isinstance(item, slice):
        for bound in (item.start, item.stop, item.step):
            if isinstance(bound, RuntimeValue | NkiTensor):
                raise ValueError("the bounds of a grid's slice must be known while tracing")
            if bound is not None and not _is_int(bound):
                raise TypeError(f"the bounds of a grid's slice must be ints, not {type(bound).__name__}")
        if item.step is not None and item.step < 1:
            raise ValueError(f"the step of a grid's slice must be positive, not {item.step}")
        if not (selected := range(count)[item]):
            raise ValueError(f"{item} selects none of {count} coordinates")
        return selected
    if not _is_int(item):
        raise TypeError(f"a grid is indexed by ints and static slices, not {type(item).__name__}")
    if not -count <= item < count:
        raise with_diagnostic(
            IndexError(f"the coordinate {item} is outside a grid's dim of {count}"), "index-out-of-range"
        )
    return range(item % count, item % count + 1)
