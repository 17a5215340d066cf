"""Tile and block grids."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from tracer.recording import f32, inside, named, positions, recorded

TILE = (128, 256)


def tiles(x):
    return nl.tiles(x, tile_shape=TILE)


def blocks(x):
    return nl.blocks(x, tile_shape=TILE, block_shape=(2, 2))


def numbered(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


def partition_first(elements, height, width):
    """(rows, columns) of elements in the order of `.data`: (P, tile rows, tile columns, F)."""
    return elements.reshape(-1, height, elements.shape[1] // width, width).transpose(1, 0, 2, 3)


@pytest.mark.parametrize(
    "source, select, shape, rows, columns, data",
    [
        ((512, 1024), tiles, (4, 4), np.r_[:512], np.r_[:1024], (128, 4, 4, 256)),
        ((512, 1024), lambda x: tiles(x)[1, -2], (), np.r_[128:256], np.r_[512:768], (128, 256)),
        ((512, 1024), lambda x: tiles(x)[1][2], (), np.r_[128:256], np.r_[512:768], (128, 256)),
        ((512, 1024), lambda x: tiles(x)[3], (4,), np.r_[384:512], np.r_[:1024], (128, 4, 256)),
        ((512, 1024), lambda x: tiles(x)[:, 1], (4,), np.r_[:512], np.r_[256:512], (128, 4, 256)),
        ((512, 1024), lambda x: tiles(x)[::2, 1:3], (2, 2), np.r_[:128, 256:384], np.r_[256:768], (128, 2, 2, 256)),
        ((512, 1024), lambda x: blocks(x)[1, 0], (), np.r_[256:512], np.r_[:512], (128, 2, 2, 256)),
        ((512, 1024), lambda x: nl.tiles(blocks(x)[1, 1])[0, 1], (), np.r_[256:384], np.r_[768:1024], (128, 256)),
        ((128, 2048), lambda x: blocks(x)[0, ::2], (2,), np.r_[:128], np.r_[:512, 1024:1536], (128, 2, 2, 256)),
        ((300, 600), lambda x: tiles(x)[-1, -1], (), np.r_[256:300], np.r_[512:600], (44, 88)),
        ((300, 600), lambda x: tiles(x)[0], (3,), np.r_[:128], np.r_[:600], (128, 600)),
        ((300, 600), lambda x: tiles(x)[:2], (2, 3), np.r_[:256], np.r_[:600], (128, 2, 600)),
        ((300, 600), lambda x: tiles(x[10:, 20:])[1, 1], (), np.r_[138:266], np.r_[276:532], (128, 256)),
        ((5, 7), tiles, (1, 1), np.r_[:5], np.r_[:7], (5, 7)),
    ],
)
def test_data_addresses_the_selected_elements(source, select, shape, rows, columns, data):
    grid = inside(select, f32(*source))
    assert (grid.shape, grid.element_shape, grid.data.shape) == (shape, (len(rows), len(columns)), data)
    expected = partition_first(numbered(*source)[np.ix_(rows, columns)], data[0], data[-1])
    np.testing.assert_array_equal(positions(grid.data).ravel(), expected.ravel())
    assert (grid.tile_shape, grid.dtype, grid.buffer) == (TILE, nl.float32, nl.shared_hbm)


@pytest.mark.parametrize(
    "source, select",
    [
        ((300, 600), tiles),
        ((300, 600), lambda x: tiles(x)[:, 0]),
        ((300, 600), lambda x: tiles(x)[0, ::2]),
        ((128, 1280), lambda x: blocks(x)[0, ::2]),
        ((2, 128, 256), tiles),
        ((128, 256), lambda x: nl.tiles(nl.load(x), tile_shape=(64, 256))),
    ],
)
def test_a_selection_that_no_pattern_describes(source, select):
    grid = inside(select, f32(*source))
    assert not grid.is_data_representable
    with pytest.raises(ValueError, match="no one access pattern"):
        grid.data  # noqa: B018


def test_indexing_keeps_the_class_and_tiles_gives_the_tiles_of_a_block():
    grid = inside(blocks, f32(512, 1024))
    assert type(grid[0]) is type(grid[0, 1]) is type(grid[:1]) is nl.NkiBlockGrid
    assert type(nl.tiles(grid[0, 1])) is nl.NkiTileGrid and isinstance(grid, nl.NkiGrid)
    assert (nl.tiles(grid[0, 1]).shape, nl.tiles(grid[0]).shape, grid[0, 1].block_shape) == ((2, 2), (2, 4), (2, 2))


def test_views_allocate_and_emit_nothing():
    def kernel(x):
        assert nl.tiles(nl.blocks(blocks(x), block_shape=(1, 2))[1:, 0])[0, 1].data.storage is x.storage

    assert [op.name for op in recorded(kernel, f32(512, 1024))] == ["nki.core", "nki.argument", "nki.return"]


@pytest.mark.parametrize(
    "make, shape, tile_shape",
    [
        (lambda x: nl.blocks(x, tile_shape=(64, 64), block_shape=(3, 16)), (3, 1), (64, 64)),
        (lambda x: nl.blocks(tiles(x), block_shape=(1, 2)), (4, 2), TILE),
        (lambda x: nl.blocks(tiles(x), tile_shape=(32, 512), block_shape=(4, 1)), (4, 2), (32, 512)),
        (lambda x: nl.blocks(blocks(x), block_shape=(3, 1)), (2, 4), TILE),
        (lambda x: nl.blocks(blocks(x)[0, 1], tile_shape=(64, 64), block_shape=(2, 2)), (2, 4), (64, 64)),
    ],
)
def test_each_kind_of_source(make, shape, tile_shape):
    grid = inside(make, f32(512, 1024))
    assert (grid.shape, grid.tile_shape) == (shape, tile_shape)


def test_remainders_are_clamped_at_both_levels():
    grid = inside(blocks, f32(300, 768))
    assert (grid.shape, grid[1, 1].element_shape, nl.tiles(grid[1, 1]).shape) == ((2, 2), (44, 256), (1, 1))
    assert (grid[1, 1].tile_shape, grid[1, 1].block_shape) == (TILE, (2, 2))
    assert [grid[at].is_remainder for at in np.ndindex(2, 2)] == [False, False, True, True]


def test_index_step_elements():
    grid = inside(blocks, f32(1024, 4096))
    assert grid.index_step_elements == (256, 512)
    assert grid[0, ::3].index_step_elements == (3 * 512,)
    assert nl.tiles(grid)[::2].index_step_elements == (256, 256)


def test_leading_dims_are_batch_coordinates():
    grid = inside(blocks, f32(3, 256, 1024))
    assert (grid.shape, grid.element_shape, grid.index_step_elements) == ((3, 1, 2), (3, 256, 1024), (1, 256, 512))
    np.testing.assert_array_equal(
        positions(nl.tiles(grid[2, 0, 1])[1, 0].data), numbered(3, 256, 1024)[2, 128:, 512:768]
    )


def test_a_retile_keeps_the_gaps():
    grid = nl.tiles(inside(tiles, f32(128, 1024))[:, ::2], tile_shape=(128, 128))
    expected = numbered(128, 1024)[:, np.r_[:256, 512:768]]
    assert grid.shape == (1, 4)
    np.testing.assert_array_equal(positions(grid.data).reshape(128, -1), expected)


@pytest.mark.parametrize(
    "error, call",
    [
        (TypeError, lambda x: nl.tiles([1], tile_shape=TILE)),
        (TypeError, lambda x: nl.tiles(x)),
        (TypeError, lambda x: nl.blocks(x, block_shape=(1, 1))),
        (TypeError, lambda x: nl.tiles(x, tile_shape=list(TILE))),
        (TypeError, lambda x: nl.tiles(x, tile_shape=(True, 4))),
        (TypeError, lambda x: nl.blocks(tiles(x), block_shape=(np.int32(1), 1))),
        (TypeError, lambda x: nl.blocks(tiles(x), block_shape=(1.0, 1))),
        (ValueError, lambda x: nl.tiles(x, tile_shape=(128, -1))),
        (ValueError, lambda x: nl.tiles(x, tile_shape=(128,))),
        (ValueError, lambda x: nl.tiles(x, tile_shape=(1, 128, 256))),
        (ValueError, lambda x: nl.blocks(tiles(x), block_shape=(1, 1, 1))),
        (ValueError, lambda x: nl.blocks(tiles(x), block_shape=(1, 0))),
        (ValueError, lambda x: tiles(x[nl.ds(nisa.register_alloc(0), 128)])),
        (ValueError, lambda x: nl.tiles(tiles(x)[:, ::2], tile_shape=(128, 512))),
        (ValueError, lambda x: tiles(nl.ndarray((4, 128, 256), nl.float32))),
        (ValueError, lambda x: tiles(x)[2:2]),
        (ValueError, lambda x: tiles(x)[::-1]),
        (ValueError, lambda x: tiles(x)[::0]),
        (ValueError, lambda x: tiles(x)[nisa.register_alloc(0) :]),
        (TypeError, lambda x: tiles(x)[0.0:]),
        (TypeError, lambda x: tiles(x)[..., 0]),
        (TypeError, lambda x: tiles(x)[True]),
        (TypeError, lambda x: tiles(x)[nisa.register_alloc(0)]),
        (IndexError, lambda x: tiles(x)[4]),
        (IndexError, lambda x: tiles(x)[0, -5]),
        (IndexError, lambda x: tiles(x)[0, 0, 0]),
        (IndexError, lambda x: blocks(x)[0, 0][0]),
        (TypeError, lambda x: nisa.memset(tiles(x)[0, 0], 0.0)),
        (TypeError, lambda x: nl.alloc_tiles(tile_shape=TILE, element_shape=TILE, buffer="sbuf", dtype=nl.int8)),
        (ValueError, lambda x: nl.alloc_tiles(tile_shape=TILE, element_shape=(4,), buffer=nl.hbm, dtype=nl.int8)),
        (AssertionError, lambda x: nl.empty_like(nl.tiles(x, tile_shape=(256, 4)), buffer=nl.sbuf)),
        (TypeError, lambda x: nl.empty_like(np.zeros(4))),
        (TypeError, lambda x: nl.empty_like(x[:4, :4], buffer=nl.sbuf, transpose_axes=[1, 0])),
        (ValueError, lambda x: nl.empty_like(x[:4, :4], buffer=nl.sbuf, transpose_axes=(0, 1))),
        (ValueError, lambda x: nl.empty_like(x[:4, :4], transpose_axes=(1, 0))),
        (ValueError, lambda x: nl.empty_like(tiles(x), buffer=nl.sbuf, transpose_axes=(1, 0))),
    ],
)
def test_invalid_arguments_raise(error, call):
    with pytest.raises(error):
        inside(call, f32(512, 1024))


def test_a_tensor_of_over_128_rows_is_folded_by_its_first_grid():
    def kernel():
        tall = nl.ndarray((256, 512), nl.float32)
        grid = blocks(tall)
        assert grid.data.get_pattern() == [[1024, 128], [512, 2], [256, 2], [1, 256]]
        assert [nl.tiles(grid)[at].data.offset for at in np.ndindex(2, 2)] == [0, 256, 512, 768]
        assert tall.shape == (256, 512)
        nisa.memset(tall[160:192, 8:], 0.0)
        with pytest.raises(ValueError, match="folded every 128 rows"):
            nl.tiles(tall, tile_shape=(64, 256))
        with pytest.raises(ValueError, match="run-time offset"):
            nisa.memset(tall.ap([[512, 1], [1, 8]], scalar_offset=nisa.register_alloc(1)), 0.0)

    alloc, fill = named(recorded(kernel), "alloc", "memset")
    assert (alloc.buffer.shape, fill.form["dst"].partition, fill.offsets) == ((128, 1024), 32, (4 * (512 + 8),))


def test_a_tensor_of_up_to_128_rows_is_not_folded():
    tile = inside(lambda: nl.tiles(nl.ndarray((128, 8), nl.float32), tile_shape=(32, 4))[2, 1].data)
    assert (tile.access.partition, tile.start, tile.shape) == (64, 16, (32, 4))


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.psum])
def test_an_allocation_lays_whole_tiles_side_by_side(buffer):
    def kernel():
        shapes = {"tile_shape": (32, 16), "block_shape": (2, 2), "element_shape": (70, 40)}
        grid = nl.tiles(nl.alloc_blocks(**shapes, buffer=buffer, dtype=nl.int32, name="grid"))
        assert [grid[at].data.offset for at in np.ndindex(3, 3)] == [16 * n for n in range(9)]
        assert (grid[2, 2].data.shape, grid[:2].data.shape) == ((6, 8), (32, 2, 40))

    (alloc,) = named(recorded(kernel), "alloc")
    assert (alloc.buffer.shape, alloc.get("name")) == ((32, 9 * 16), "grid")


def test_empty_like_packs_the_gaps():
    def look(x):
        return nl.empty_like(blocks(x)[1, ::2], nl.bfloat16, nl.sbuf), nl.empty_like(tiles(x)[::2]), nl.empty_like(x)

    on_chip, in_hbm, tensor = inside(look, f32(512, 2048))
    assert (type(on_chip), on_chip.shape, on_chip.element_shape) == (nl.NkiBlockGrid, (2,), (256, 1024))
    assert (on_chip.dtype, on_chip.block_shape, on_chip.data.is_contiguous()) == (nl.bfloat16, (2, 2), True)
    assert (type(in_hbm), in_hbm.shape, in_hbm.index_step_elements) == (nl.NkiTileGrid, (2, 8), TILE)
    assert (tensor.shape, tensor.buffer) == ((512, 2048), nl.shared_hbm)


def test_empty_like_for_a_transpose():
    def look(x):
        return nl.empty_like(nl.tiles(x, tile_shape=(16, 64))[2], buffer=nl.sbuf, transpose_axes=(1, 0))

    grid = inside(look, f32(40, 128))
    assert (grid.shape, grid.tile_shape, grid.element_shape, grid[1].data.shape) == ((2,), (64, 16), (128, 8), (64, 8))
