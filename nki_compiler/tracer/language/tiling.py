"""Functions that create grids over a tensor, another grid or a new allocation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar, cast

from nki_compiler.diagnostics import NkiValidationError
from nki_compiler.target.devices import DMA_TRANSPOSE_AXES, PARTITIONS
from nki_compiler.target.forms import ON_CHIP
from nki_compiler.tracer.language.memory import ndarray, sbuf
from nki_compiler.tracer.tensors.axes import Axis
from nki_compiler.tracer.tensors.grids import NkiBlockGrid, NkiGrid, NkiTileGrid
from nki_compiler.tracer.tensors.tensor import NkiTensor, memory_of
from nki_compiler.tracer.values.enums import MemoryRegion
from nki_compiler.tracer.values.integers import as_ints

Shape = tuple[int, ...]
SourceT = TypeVar("SourceT", bound=NkiTensor | NkiGrid)


def tiles(source: NkiTensor | NkiGrid, *, tile_shape: Shape | None = None) -> NkiTileGrid:
    """View a tensor or a grid as a grid of tiles. This emits no instruction, and works in every memory and dtype.

    `tile_shape` covers the last dims, and any earlier dims of an HBM tensor become batch coordinates. A tensor needs
    `tile_shape`. For a grid, it changes the tile size, and without it the result has the grid's own tiles. Index the
    grid, and pass the selection's `.data` to an instruction.
    """
    if not isinstance(source, NkiTensor | NkiGrid):
        raise TypeError(f"the source must be an NkiTensor, NkiTileGrid or NkiBlockGrid, not {type(source).__name__}")
    if tile_shape is not None:
        return _retile(
            _single_tile_grid(source) if isinstance(source, NkiTensor) else source,
            _check_shape(tile_shape, "tile_shape"),
        )
    if isinstance(source, NkiTensor):
        raise TypeError("tile_shape is required where the source is an NkiTensor")
    if isinstance(source, NkiTileGrid):
        return source
    first = source.batch_rank
    per_tile = (axis._replace(block=1, is_indexable=True) for axis in source.axes[first:])
    return NkiTileGrid(source.source, (*source.axes[:first], *per_tile), first)


def blocks(source: NkiTensor | NkiGrid, *, tile_shape: Shape | None = None, block_shape: Shape) -> NkiBlockGrid:
    """View a tensor or a grid as a grid of blocks, each of `block_shape` tiles. The last ones may be partial.

    A tensor also needs `tile_shape`. This emits no instruction, and works in every memory and dtype.
    """
    _check_block_shape(block_shape, tile_shape if tile_shape is not None else getattr(source, "tile_shape", None))
    grid = tiles(source, tile_shape=tile_shape)
    first = grid.batch_rank
    grouped = (axis._replace(block=block) for axis, block in zip(grid.axes[first:], block_shape))
    return NkiBlockGrid(grid.source, (*grid.axes[:first], *grouped), first)


def alloc_tiles(
    *,
    tile_shape: Shape,
    element_shape: Shape,
    buffer: MemoryRegion,
    dtype: str,
    address: Sequence[int] | None = None,
    name: str = "",
) -> NkiTileGrid:
    """Allocate one uninitialized tensor of `element_shape`, and return it as a grid of tiles.

    It can have any memory and dtype. On chip, a tile has at most 128 rows, and the rows of tiles lie side by side in
    the same partitions. `address` and `name` are as in `ndarray`.
    """
    tile_shape, element_shape = _check_shape(tile_shape, "tile_shape"), _check_shape(element_shape, "element_shape")
    on_chip = memory_of(buffer) in ON_CHIP
    _check_rank(tile_shape, len(element_shape), on_chip)
    if not on_chip:
        return tiles(ndarray(element_shape, dtype, buffer, name, address), tile_shape=tile_shape)
    sizes = tuple(map(min, tile_shape, element_shape))
    if sizes[0] > PARTITIONS:
        raise NkiValidationError(f"a tile in {buffer} has at most {PARTITIONS} rows, not {sizes[0]}")
    padded = tuple(-(-extent // size) * size for extent, size in zip(element_shape, sizes))
    tensor = ndarray(padded, dtype, buffer, name, address)
    if padded[0] > sizes[0]:
        tensor.storage.fold(sizes[0])
    return tiles(tensor[tuple(slice(0, extent) for extent in element_shape)], tile_shape=tile_shape)


def alloc_blocks(
    *,
    tile_shape: Shape,
    block_shape: Shape,
    element_shape: Shape,
    buffer: MemoryRegion,
    dtype: str,
    address: Sequence[int] | None = None,
    name: str = "",
) -> NkiBlockGrid:
    """Allocate as `alloc_tiles` does, and return a grid of blocks, each of `block_shape` tiles."""
    _check_block_shape(block_shape, tile_shape)
    grid = alloc_tiles(
        tile_shape=tile_shape, element_shape=element_shape, buffer=buffer, dtype=dtype, address=address, name=name
    )
    return blocks(grid, block_shape=block_shape)


def empty_like(
    x: SourceT,
    dtype: str | None = None,
    buffer: MemoryRegion | None = None,
    name: str = "",
    *,
    transpose_axes: Shape | None = None,
    address: Sequence[int] | None = None,
) -> SourceT:
    """Allocate an uninitialized tensor or grid with the shape of `x`, packed without gaps.

    `dtype` and `buffer` default to those of `x`. `transpose_axes` permutes the tiled dims as `nisa.dma_transpose` does,
    to make its destination in SBUF.
    """
    if not isinstance(x, NkiTensor | NkiGrid):
        raise TypeError(f"empty_like takes an NkiTensor or a grid, not {type(x).__name__}")
    dtype, buffer = dtype or x.dtype, x.buffer if buffer is None else buffer
    order = _transpose_order(transpose_axes, x.shape if isinstance(x, NkiTensor) else x.tile_shape, buffer)
    if isinstance(x, NkiTensor):
        return cast(SourceT, ndarray([x.shape[dim] for dim in order], dtype, buffer, name, address))
    batch = [axis for axis in x.axes[: x.batch_rank] if axis.is_indexable]
    tiled = [x.axes[x.batch_rank + dim] for dim in order]
    tile_shape, extents = tuple(axis.tile for axis in tiled), tuple(axis.elements for axis in batch + tiled)
    new = alloc_tiles(
        tile_shape=tile_shape, element_shape=extents, buffer=buffer, dtype=dtype, address=address, name=name
    )
    axes = (axis._replace(block=old.block, is_indexable=old.is_indexable) for axis, old in zip(new.axes, batch + tiled))
    return cast(SourceT, type(x)(new.source, tuple(axes), len(batch)))


def _transpose_order(axes: Sequence[int] | None, shape: Shape, buffer: MemoryRegion) -> Sequence[int]:
    if axes is None:
        return range(len(shape))
    if not isinstance(axes, tuple):
        raise TypeError(f"transpose_axes must be a tuple, not {type(axes).__name__}")
    order = as_ints(axes, "transpose_axes")
    if order != DMA_TRANSPOSE_AXES.get(len(shape)):
        orders = ", ".join(map(str, DMA_TRANSPOSE_AXES.values()))
        raise ValueError(f"transpose_axes must be the one of {orders} that fits the shape {shape}, not {order}")
    if memory_of(buffer) != sbuf:
        raise ValueError(f"transpose_axes needs buffer=nl.sbuf, not {buffer}")
    if shape[order[0]] > PARTITIONS:
        raise ValueError(f"transposed, {shape} would take {shape[order[0]]} partitions of {PARTITIONS}")
    return order


def _check_shape(shape: object, what: str) -> Shape:
    if not isinstance(shape, tuple) or any(type(extent) is not int for extent in shape):
        raise TypeError(f"{what} must be a tuple of Python ints, not {shape!r}")
    if min(shape, default=1) < 1:
        raise ValueError(f"each entry of {what} must be positive, not {shape}")
    return shape


def _check_block_shape(block_shape: Shape, tile_shape: object) -> None:
    _check_shape(block_shape, "block_shape")
    if tile_shape is not None and len(block_shape) != len(_check_shape(tile_shape, "tile_shape")):
        raise ValueError(f"block_shape {block_shape} and tile_shape {tile_shape} must have the same rank")


def _check_rank(tile_shape: Shape, rank: int, on_chip: bool) -> None:
    if not 2 <= len(tile_shape) <= rank:
        raise ValueError(f"tile_shape {tile_shape} must have at least 2 dims, and at most the {rank} of its source")
    if on_chip and len(tile_shape) != rank:
        raise ValueError(f"on chip there are no batch dims, so tile_shape {tile_shape} must cover all {rank} dims")


def _single_tile_grid(tensor: NkiTensor) -> NkiTileGrid:
    """Return a tensor as a grid of one tile."""
    if tensor.runtime is not None:
        raise ValueError(f"cannot tile {tensor.describe()}, whose address is known only at run time")
    return NkiTileGrid(tensor, tuple(Axis.over(extent, extent) for extent in tensor.shape), 0)


def _retile(grid: NkiGrid, tile_shape: Shape) -> NkiTileGrid:
    source = grid.source
    _check_rank(tile_shape, len(grid.element_shape), source.access.on_chip)
    first = source.ndim - len(tile_shape)
    if any(not axis.is_indexable for axis in grid.axes[first : grid.batch_rank]):
        raise ValueError(f"tile_shape {tile_shape} covers a batch dim from which an int has already picked")
    kept = min(first, grid.batch_rank)
    sizes = (1,) * (first - kept) + tile_shape
    axes = (*grid.axes[:kept], *(axis.retile(size) for axis, size in zip(grid.axes[kept:], sizes)))
    if source.access.on_chip:
        _fold(source, axes[0])
    return NkiTileGrid(source, axes, first)


def _fold(source: NkiTensor, rows: Axis) -> None:
    """Fold a tensor of more than 128 rows to the tile height of its first grid. Later grids must match that fold."""
    storage, access = source.storage, source.access
    height = storage.fold_height
    if not height and storage.rows <= PARTITIONS:
        return
    if not height and rows.tile > PARTITIONS:
        raise ValueError(f"a tile of {source.describe()} has at most {PARTITIONS} rows, not {rows.tile}")
    height = height or rows.tile
    first = access.partition - storage.partition + rows.starts[0]
    last = first - rows.starts[0] + rows.starts[-1] + rows.last_size - 1
    is_aligned = rows.tile == height and all((first - rows.starts[0] + at) % height == 0 for at in rows.starts)
    if access.dims[0][0] != 1 or not (is_aligned or first // height == last // height):
        message = f"{source.describe()} is folded every {height} rows, and tiles of {rows.tile} from row {first}"
        raise ValueError(f"{message} do not follow the folds")
    if not storage.fold_height:
        storage.fold(height)
