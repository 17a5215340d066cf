"""AWS's page on `nl.blocks`, from Python to results. Shapes and refusals are in tests/tracer/test_grids.py."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import compiled, counting, run, tile


def low(tensor):
    return nl.blocks(tensor, tile_shape=(32, 8), block_shape=(3, 2))


def fine(tensor):
    return nl.tiles(tensor, tile_shape=(2, 2))


def coarse(tensor):
    return nl.blocks(fine(tensor), block_shape=(5, 5))


def tall(tensor):
    return nl.blocks(tensor, tile_shape=(128, 8), block_shape=(3, 2))


@pytest.mark.parametrize("shape", [(384, 16), (640, 27), (100, 5)])
def test_a_block_moves_in_one_dma_and_is_computed_tile_by_tile(shape):
    def kernel(image):
        result = tile(*shape, buffer=nl.shared_hbm)
        for at in np.ndindex(tall(image).shape):
            staged = tall(tile(*tall(image)[at].element_shape))
            nisa.dma_copy(staged.data, tall(image)[at].data)
            for row, column in np.ndindex(nl.tiles(staged).shape):
                part = nl.tiles(staged)[row, column].data
                nisa.tensor_scalar(part, part, nl.add, 1e5 * row + 1e6 * column)
            nisa.dma_copy(tall(result)[at].data, staged.data)
        return result

    image, (rows, columns) = counting(*shape), np.indices(shape)
    assert_array_equal(run(kernel, image), image + 1e5 * (rows // 128 % 3) + 1e6 * (columns // 8 % 2))
    blocks = -(-shape[0] // 384) * -(-shape[1] // 16)
    assert compiled(kernel, image).ir("trn").count("trn.dma_copy") == 2 * blocks


@pytest.mark.parametrize(
    "regroup, rows, columns",
    [
        (lambda x: nl.blocks(x, tile_shape=(4, 3), block_shape=(2, 2)), (8, 16), (6, 12)),
        (lambda x: nl.blocks(fine(x), block_shape=(3, 1)), (6, 12), (2, 4)),
        (lambda x: nl.blocks(fine(x), tile_shape=(5, 4), block_shape=(1, 2)), (5, 10), (8, 16)),
        (lambda x: nl.blocks(coarse(x), block_shape=(2, 3)), (4, 8), (6, 12)),
        (lambda x: nl.blocks(coarse(x), tile_shape=(1, 9), block_shape=(7, 1)), (7, 14), (9, 18)),
    ],
)
def test_each_kind_of_source_shares_its_storage_with_the_blocks(regroup, rows, columns):
    def kernel(canvas):
        block = regroup(canvas)[1, 1]
        nisa.dma_copy(block.data, nl.ones(block.element_shape, nl.float32))
        return canvas

    expected = np.zeros((20, 24), np.float32)
    expected[slice(*rows), slice(*columns)] = 1
    assert_array_equal(run(kernel, np.zeros_like(expected)), expected)


def test_a_ragged_block_moves_once_it_is_split_into_uniform_regions():
    def kernel(image, split):
        result = tile(*image.shape, buffer=nl.shared_hbm)
        source, target = (nl.tiles(low(tensor)[0, 0]) for tensor in (image, result))
        for region in [slice(0, 2), 2] if split else [slice(None)]:
            nisa.dma_copy(target[region].data, source[region].data)
        return result

    image = counting(70, 11)
    assert_array_equal(run(kernel, image, True), image)
    with pytest.raises(ValueError, match="access pattern"):
        run(kernel, image, False)
