"""Whole kernels, with the tiling, the dtypes and the instructions of those that were measured."""

from functools import partial

import nki.isa as nisa
import nki.language as nl

from calibration.common import hbm, load, my_half, psum, sbuf, time_of
from nki_compiler import TensorSpec

TILE, BLOCK = 128, 512
EVICTORS = (nisa.engine.vector, nisa.engine.scalar)


def copy(x, through_sbuf, alone=False):
    out = hbm(*x.shape, dtype=x.dtype)
    everything = range(0, x.shape[0] if nl.program_id(0) == 0 else 0, TILE)
    for row in everything if alone else my_half(x.shape[0], TILE):
        chunk = x[row : row + TILE]
        nisa.dma_copy(dst=out[row : row + TILE], src=load(chunk) if through_sbuf else chunk)
    return out


def multiply_add(x, engines, trips):
    """Runs a chain of multiply-adds on two tiles for each engine."""
    out = hbm(*x.shape, dtype=x.dtype)
    tiles = {row: load(x[row : row + TILE]) for row in my_half(x.shape[0], TILE)}

    def body(trip):
        for index, tile in enumerate(tiles.values()):
            engine = getattr(nisa.engine, engines[index // 2])
            nisa.tensor_scalar(tile, tile, nl.multiply, 0.999, op1=nl.add, operand1=0.001, engine=engine)

    nl.fori_loop(0, trips, body)
    for row, tile in tiles.items():
        nisa.dma_copy(dst=out[row : row + TILE], src=tile)
    return out


def transpose_into(dst, pieces, engine):
    """Four pieces of 128 x 128 pass through one PSUM tile."""
    staged = psum(TILE, BLOCK, dtype=dst.dtype)
    for index, piece in enumerate(pieces):
        nisa.nc_transpose(dst=staged[:, index * TILE : (index + 1) * TILE], data=piece)
    nisa.tensor_copy(dst=dst, src=staged, engine=engine)


def blocked_matmul(a, b):
    """Each 512 rows of A are transposed once; B streams past them in groups of four K tiles."""
    depth, columns = b.shape
    out, quarters = hbm(a.shape[0], columns, dtype=a.dtype), range(0, BLOCK, TILE)
    for m in my_half(a.shape[0], BLOCK):
        rows = [load(a[m + q : m + q + TILE]) for q in quarters]
        lefts = {k: sbuf(TILE, BLOCK, dtype=a.dtype) for k in range(0, depth, TILE)}
        for k, left in lefts.items():
            transpose_into(left, [row[:, k : k + TILE] for row in rows], EVICTORS[k // TILE % 2])
        for n in range(0, columns, BLOCK):
            totals = {q: psum(TILE, BLOCK) for q in quarters}
            for group in range(0, depth, BLOCK):
                pattern = [[columns, TILE], [TILE * columns, 4], [1, BLOCK]]
                rights = load(b.ap(pattern=pattern, offset=group * columns + n))
                for q, total in totals.items():
                    for index, k in enumerate(range(group, group + BLOCK, TILE)):
                        nisa.nc_matmul(dst=total, stationary=lefts[k][:, q : q + TILE], moving=rights[:, index])
            for q, total in totals.items():
                result = sbuf(TILE, BLOCK, dtype=a.dtype)
                nisa.tensor_copy(dst=result, src=total, engine=EVICTORS[q // TILE % 2])
                nisa.dma_copy(dst=out[m + q : m + q + TILE, n : n + BLOCK], src=result)
    return out


def softmax(x):
    """Rows are widened as they are loaded, and narrowed as they are stored."""
    out = hbm(*x.shape, dtype=x.dtype)
    slots = [(sbuf(TILE, x.shape[1]), sbuf(TILE, x.shape[1])) for _ in range(2)]
    for row in my_half(x.shape[0], TILE):
        scores, weights = slots[row // TILE % 2]
        shift, total, scale = (sbuf(TILE, 1) for _ in range(3))
        nisa.dma_copy(dst=scores, src=x[row : row + TILE])
        nisa.tensor_reduce(shift, nl.maximum, scores, axis=1, negate=True)
        nisa.activation_reduce(weights, nl.exp, scores, reduce_op=nl.add, reduce_res=total, bias=shift)
        nisa.reciprocal(scale, total)
        nisa.tensor_scalar(weights, weights, nl.multiply, scale)
        nisa.dma_copy(dst=out[row : row + TILE], src=weights)
    return out


def transpose(x):
    side = 2 * BLOCK
    out, eighths = hbm(x.shape[1], x.shape[0], dtype=x.dtype), range(0, side, TILE)
    for row in my_half(x.shape[0], side):
        for column in range(0, x.shape[1], side):
            tiles = [load(x[row + e : row + e + TILE, column : column + side]) for e in eighths]
            for e in eighths:
                result = sbuf(TILE, side, dtype=x.dtype)
                for half, engine in enumerate(EVICTORS):
                    pieces = [tile[:, e : e + TILE] for tile in tiles[4 * half : 4 * half + 4]]
                    transpose_into(result[:, half * BLOCK : (half + 1) * BLOCK], pieces, engine)
                nisa.dma_copy(dst=out[column + e : column + e + TILE, row : row + side], src=result)
    return out


def sigmoid(x):
    """Tiles are widened as they are loaded. What is left after the last whole tile goes in one or two smaller ones."""
    out, width = hbm(*x.shape, dtype=x.dtype), 4096
    slots = [(sbuf(TILE, width), sbuf(TILE, width, dtype=x.dtype)) for _ in range(4)]
    mine = my_half(x.shape[0], 1)
    at, turn = mine.start, 0
    while left := mine.stop - at:
        rows, columns = (TILE, min(width, left // TILE)) if left >= TILE else (1, left)
        wide, result = (slot[:rows, :columns] for slot in slots[turn % len(slots)])
        pattern = [[columns, rows], [1, columns]]
        nisa.dma_copy(dst=wide, src=x.ap(pattern=pattern, offset=at))
        nisa.activation(result, nl.sigmoid, wide)
        nisa.dma_copy(dst=out.ap(pattern=pattern, offset=at), src=result)
        at, turn = at + rows * columns, turn + 1
    return out


def tiled_matmul(lhs_t, rhs, hoisted):
    out, steps = hbm(lhs_t.shape[1], rhs.shape[1]), range(0, lhs_t.shape[0], TILE)
    for m in range(0, lhs_t.shape[1], TILE):
        lefts = {k: load(lhs_t[k : k + TILE, m : m + TILE]) for k in steps if hoisted}
        for n in range(0, rhs.shape[1], BLOCK):
            rights = {k: load(rhs[k : k + TILE, n : n + BLOCK]) for k in steps if hoisted}
            total, result = psum(TILE, BLOCK), sbuf(TILE, BLOCK)
            for k in steps:
                left = lefts[k] if hoisted else load(lhs_t[k : k + TILE, m : m + TILE])
                right = rights[k] if hoisted else load(rhs[k : k + TILE, n : n + BLOCK])
                nisa.nc_matmul(dst=total, stationary=left, moving=right)
            nisa.tensor_copy(dst=result, src=total)
            nisa.dma_copy(dst=out[m : m + TILE, n : n + BLOCK], src=result)
    return out


def _mebibytes(count):
    return TensorSpec((64 * count, 4096), "int32")


def _chains(name):
    _, dtype, *engines, trips = name.split("-")
    tiles = TensorSpec((4 * TILE * len(engines), 2048), {"bf16": "bfloat16", "fp32": "float32"}[dtype])
    return time_of(multiply_add, tiles, tuple(engines), int(trips))


_half = partial(TensorSpec, dtype="float16")
_COPIES = (16, 64, 256, 1024, 2048)
_CHAINS = [
    *(f"fma-{dtype}-{engines}-400" for dtype in ("bf16", "fp32") for engines in ("vector", "gpsimd", "vector-scalar")),
    *(f"fma-{dtype}-vector-scalar-gpsimd-400" for dtype in ("bf16", "fp32")),
    "fma-bf16-scalar-400",
    "fma-bf16-vector-scalar-gpsimd-800",
]
_TUTORIAL = TensorSpec((8192, 4096), "float32"), TensorSpec((8192, 8192), "float32")

PREDICTIONS = {
    **{f"copy-sbuf-{size}m": time_of(copy, _mebibytes(size), True) for size in _COPIES},
    "copy-sbuf-1024m-1core": time_of(copy, _mebibytes(1024), True, True),
    **{f"copy-hbm-{size}m": time_of(copy, _mebibytes(size), False) for size in _COPIES},
    **{name: _chains(name) for name in _CHAINS},
    **{f"tb-matmul-k{k}": time_of(blocked_matmul, _half((4096, k)), _half((k, 4096))) for k in (1024, 2048, 4096)},
    **{f"tb-softmax-{n}": time_of(softmax, _half((2048, n))) for n in (9216, 10240)},
    **{f"tb-transpose-{n}": time_of(transpose, _half((4096, n))) for n in (16384, 18432)},
    **{f"tb-sigmoid-{n}m": time_of(sigmoid, _half((n * 1_000_000,))) for n in (45, 50)},
    "tut-matmul-v2": time_of(tiled_matmul, *_TUTORIAL, False, lnc=1),
    "tut-matmul-v3": time_of(tiled_matmul, *_TUTORIAL, True, lnc=1),
}
