"""The benchmark's kernels. The short ones have a baseline that makes one NumPy call per instruction."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


def hbm_like(x):
    return nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)


@nki.jit
def reloading_matmul(a_t, b):
    """Loads both tiles for each product, so two of three instructions are DMAs."""
    c = nl.ndarray((a_t.shape[1], b.shape[1]), dtype=nl.float32, buffer=nl.shared_hbm)
    for row, column in np.ndindex(c.shape[0] // 128, c.shape[1] // 512):
        rows, columns = nl.ds(128 * row, 128), nl.ds(512 * column, 512)
        product = nl.ndarray((128, 512), dtype=nl.float32, buffer=nl.psum)
        for top in range(0, b.shape[0], 128):
            nisa.nc_matmul(product, nl.load(a_t[top : top + 128, rows]), nl.load(b[top : top + 128, columns]))
        nl.store(c[rows, columns], nl.copy(product))
    return c


def reloading_matmul_in_numpy(a_t, b):
    c = np.empty((a_t.shape[1], b.shape[1]), np.float32)
    stationary, moving = np.empty((128, 128), a_t.dtype), np.empty((128, 512), b.dtype)
    psum, addend, sbuf = np.empty((3, 128, 512), np.float32)
    for row, column in np.ndindex(c.shape[0] // 128, c.shape[1] // 512):
        rows, columns = slice(128 * row, 128 * row + 128), slice(512 * column, 512 * column + 512)
        for top in range(0, b.shape[0], 128):
            np.copyto(stationary, a_t[top : top + 128, rows])
            np.copyto(moving, b[top : top + 128, columns])
            operands = stationary.astype(np.float32, copy=False).T, moving.astype(np.float32, copy=False)
            np.matmul(*operands, out=addend if top else psum)
            if top:
                np.add(psum, addend, out=psum)
        np.copyto(sbuf, psum)
        c[rows, columns] = sbuf
    return c


@nki.jit
def tiny_tiles(x):
    """Computes (x + 1) * x on tiles of 8 columns, so that per-instruction overhead dominates."""
    y = hbm_like(x)
    for left in range(0, x.shape[1], 8):
        tile = nl.load(x[:, left : left + 8])
        nl.store(y[:, left : left + 8], nl.multiply(nl.add(tile, 1.0), tile))
    return y


def tiny_tiles_in_numpy(x):
    y, (tile, result), one = np.empty_like(x), np.empty((2, 128, 8), np.float32), np.float32(1)
    for left in range(0, x.shape[1], 8):
        np.copyto(tile, x[:, left : left + 8])
        np.multiply(np.add(tile, one, out=result), tile, out=result)
        y[:, left : left + 8] = result
    return y


@nki.jit
def column_sums(x, count):
    """A device loop: a load at a run-time offset and an add on each trip."""
    total = nl.zeros((1, x.shape[1]), dtype=nl.float32, buffer=nl.sbuf)

    def add_row(row):
        nisa.tensor_tensor(total, total, nl.load(x[nl.ds(row, 1)]), nl.add)

    nl.fori_loop(0, nisa.scalar_load(nl.load(count)), add_row)
    out = hbm_like(total)
    nl.store(out, total)
    return out


def column_sums_in_numpy(x, count):
    total, tile = np.zeros((2, 1, x.shape[1]), np.float32)
    for row in range(count.item()):
        np.copyto(tile, x[row : row + 1])
        np.add(total, tile, out=total)
    return total


@nki.jit
def one_tile_rewritten(x, count):
    tile = nl.load(x)
    for _ in range(count):
        nisa.tensor_scalar(tile, tile, nl.add, 1.0)
    nl.store(x, tile)


@nki.jit
def slices_of_one_tensor(x, count):
    """Accesses the columns of one tensor in a scattered order."""
    tile, y = nl.load(x), nl.ndarray((128, count), dtype=x.dtype, buffer=nl.shared_hbm)
    for step in range(count):
        nl.store(y[:, nl.ds(step * 7919 % count, 1)], tile[:, :1])
    return y


@nki.jit
def slices_of_one_tile(x, count):
    """Writes a tile column by column, and then reads all of it as many times."""
    wide = nl.ndarray((128, count // 2), dtype=nl.uint8, buffer=nl.sbuf)
    tile = nl.load(x)
    for column in range(count // 2):
        nisa.tensor_copy(wide[:, column], tile[:, :1])
    for _ in range(count // 2):
        nisa.tensor_reduce(tile[:, :1], nl.add, wide, axis=1)
    nl.store(x, tile)


@nki.jit
def many_live_tiles(x, count):
    """A quarter as many tiles as instructions are live at once."""
    tiles = [nl.load(x[:, :1]) for _ in range(count // 4)]
    for tile in tiles * 3:
        nisa.tensor_tensor(tiles[0], tiles[0], tile, nl.add)
    nl.store(x[:, :1], tiles[0])


STRESSES = (one_tile_rewritten, slices_of_one_tensor, slices_of_one_tile, many_live_tiles)
