"""Small kernels that each lean on one mechanism, with the transfers and instructions of a kernel that was timed."""

import nki.isa as nisa
import nki.language as nl

from calibration.common import hbm, load, my_half, psum, sbuf, time_of
from nki_compiler import TensorSpec

TILE, BLOCK = 128, 512
F16, I32 = "float16", "int32"


def direct_copy(x):
    """Little but the launch."""
    out = hbm(*x.shape, dtype=x.dtype)
    nisa.dma_copy(dst=out, src=x)
    return out


def copy_on_32_partitions(x):
    """The first 32 partitions reach eight DMA engines."""
    out, slots = hbm(*x.shape, dtype=x.dtype), [sbuf(32, x.shape[1], dtype=x.dtype) for _ in range(2)]
    for row in my_half(x.shape[0], 32):
        nisa.dma_copy(dst=slots[row // 32 % 2], src=x[row : row + 32])
        nisa.dma_copy(dst=out[row : row + 32], src=slots[row // 32 % 2])
    return out


def store_alternate_elements(x):
    """Every element is a partial write, and so is its neighbour."""
    out = hbm(x.shape[0], 2 * x.shape[1], dtype=x.dtype)
    for row in my_half(x.shape[0], TILE):
        for parity in (0, 1):
            nisa.dma_copy(dst=out[row : row + TILE, parity::2], src=load(x[row : row + TILE]))
    return out


def split_taps(weights):
    """Copies on chip with one descriptor for each element."""
    packed = load(weights)
    for tap in range(9):
        load(packed[:, tap::9])


def three_tap_filter(x, weights, width, in_loop):
    """Each load starts one element after its tile, and so off a word boundary. The pitch is that of `x`."""
    length = x.shape[1]
    out, taps = hbm(*x.shape, dtype=x.dtype), [load(weights[:, :, tap]) for tap in range(3)]
    mine, last = my_half(length, 16 * width), length - width - 3

    def sixteen_tiles(start):
        totals = [psum(TILE, width) for _ in range(1 if in_loop else 2)]
        for column in range(0, 16 * width, width):
            first, where = (column, {"scalar_offset": start, "indirect_dim": 1}) if in_loop else (start + column, {})
            patch = load(x.ap(pattern=[[length, TILE], [1, width + 2]], offset=min(first + 1, last), **where))
            total, result = totals[column // width % len(totals)], sbuf(TILE, width, dtype=x.dtype)
            for tap, stationary in enumerate(taps):
                for at in range(0, width, BLOCK):
                    nisa.nc_matmul(total[:, at : at + BLOCK], stationary, patch[:, at + tap : at + tap + BLOCK])
            nisa.tensor_copy(dst=result, src=total)
            nisa.dma_copy(dst=out.ap(pattern=[[length, TILE], [1, width]], offset=first, **where), src=result)

    if in_loop:
        nl.fori_loop(mine.start, mine.stop, sixteen_tiles, step=mine.step)
    else:
        for start in mine:
            sixteen_tiles(start)
    return out


def integer_chain(x, trips):
    """A dependent chain of bit operators and of arithmetic, all of which name GpSimd."""
    bits = [(nl.left_shift, 3840)] * 4 + [(nl.bitwise_and, 2048)] * 2
    arithmetic = [(nl.multiply, 3840)] * 2 + [(nl.add, 3584), (nl.add, 2048)]

    def body(trip):
        tile = load(x)
        for op, width in bits + arithmetic:
            part = tile[:, :width]
            nisa.tensor_tensor(dst=part, data1=part, data2=part, op=op, engine=nisa.engine.gpsimd)

    nl.fori_loop(0, trips, body)


def loads_at_one_offset(weights, choice):
    """Software DGE works out each address anew, although the offset is the same."""
    index = load(choice)
    for _ in range(576):
        load(weights.ap(pattern=[[BLOCK, TILE], [1, TILE]], offset=0, scalar_offset=index, indirect_dim=0))


def products_of_transposed_loads(a, b):
    """Each hardware transpose waits for the one before."""
    out = hbm(*a.shape, dtype=a.dtype)
    for batch in my_half(a.shape[0], 1):
        left, total, result = sbuf(TILE, TILE, 1, dtype=a.dtype), psum(TILE, TILE), sbuf(TILE, TILE, dtype=a.dtype)
        nisa.dma_transpose(dst=left, src=a[batch : batch + 1], axes=(2, 1, 0), dge_mode=nisa.dge_mode.hwdge)
        nisa.nc_matmul(dst=total, stationary=left[:, :, 0], moving=load(b[batch]))
        nisa.tensor_copy(dst=result, src=total)
        nisa.dma_copy(dst=out[batch], src=result)
    return out


def scale_rows(x):
    """With wide rows, the allocator soon hands each load the bytes of the one before."""
    out = hbm(*x.shape, dtype=x.dtype)
    for row in my_half(x.shape[0], TILE):
        wide, energy = load(x[row : row + TILE], "float32"), sbuf(TILE, 1)
        nisa.activation_reduce(sbuf(*wide.shape), nl.square, wide, reduce_op=nl.add, reduce_res=energy)
        nisa.activation(energy, nl.rsqrt, energy)
        result = sbuf(*wide.shape, dtype=x.dtype)
        nisa.tensor_scalar(result, wide, nl.multiply, energy)
        nisa.dma_copy(dst=out[row : row + TILE], src=result)
    return out


def _filter(length, width, in_loop):
    return time_of(three_tap_filter, TensorSpec((TILE, length), F16), TensorSpec((TILE, TILE, 3), F16), width, in_loop)


PREDICTIONS = {
    "launch-one-program": time_of(direct_copy, TensorSpec((512, 512), F16), lnc=1),
    "partitions-32": time_of(copy_on_32_partitions, TensorSpec((832, 31508), F16)),
    "partial-writes": time_of(store_alternate_elements, TensorSpec((4864, 4096), F16)),
    "short-descriptors": time_of(split_taps, TensorSpec((TILE, 9 * TILE), F16)),
    "misaligned-loads": _filter(1 << 17, 2048, False),
    "bank-conflicts": _filter(1 << 21, 1024, True),
    "gpsimd-integers": time_of(integer_chain, TensorSpec((TILE, 3840), I32), 35),
    "run-time-addresses": time_of(
        loads_at_one_offset, TensorSpec((2048, BLOCK), "bfloat16"), TensorSpec((1, 1), I32), lnc=1
    ),
    "serial-transposes": time_of(products_of_transposed_loads, *[TensorSpec((32, TILE, TILE), F16)] * 2),
    **{f"tile-reuse-{width}": time_of(scale_rows, TensorSpec((2048, width), F16)) for width in (2560, 8192)},
}
