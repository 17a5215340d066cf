"""DMA: the phases of a lone transfer, long streams, and exchanges between the two cores."""

from functools import partial

import nki.isa as nisa
import nki.language as nl

from calibration.common import events, hbm, held, interval, latency, line, load, my_half, profile, sbuf
from nki_compiler import TensorSpec
from nki_compiler.target.costs import PARAMETERS
from nki_compiler.target.devices import TRN2

HWDGE, SWDGE, STATIC = nisa.dge_mode.hwdge, nisa.dge_mode.swdge, nisa.dge_mode.none
SLABS = 384
LOAD, STORE = 0, 1
TABLE = PARAMETERS[TRN2]


def round_trip(x, mode, tile_dtype):
    out = hbm(*x.shape, dtype=x.dtype)
    nisa.dma_copy(dst=out, src=load(x, tile_dtype, dge_mode=mode), dge_mode=mode)
    return out


def lone(which, mode=nisa.dge_mode.unknown, shape=(128, 16), tile_dtype=None):
    """The issue event and the data movement event of a single load or store."""
    timed = profile(round_trip, TensorSpec(shape, "bfloat16"), mode, tile_dtype)
    return events(timed, "dma_copy")[which], events(timed, "dma_copy", moving=True)[which]


def dispatch(which):
    issue, moving = lone(which)
    return moving.start_ns - issue.end_ns


def notify(which, flight_ns):
    """The notification time: the timeline's span from the end of the movement to the consumer, less `flight_ns`."""
    _, moving = lone(which)
    return moving.done_ns + TABLE.semaphore_ns - moving.end_ns - flight_ns


def packet(which, size, mode, tile_dtype=None):
    """The time of one more descriptor on a DMA engine, for a run of `size` bytes in HBM."""
    one, two = (held(lone(which, mode, (rows, size // 2), tile_dtype)[1]) for rows in (1, 2))
    return two - one


def narrow_store(rows):
    """The time that a store of one 16-bit column takes beyond a store of the same bytes from one partition."""
    column, row = (latency(lone(STORE, shape=shape)[0]) for shape in ((rows, 1), (1, rows)))
    return column - row


def small_transfer(mode):
    """The source gives medians over small transfers of many shapes. This one has a single short row."""
    return sum(latency(lone(which, mode, (1, 16))[0]) for which in (LOAD, STORE)) / 2


def slabs_at_offsets(x, offsets):
    table, width = load(offsets), x.shape[1]
    for slab in range(SLABS):
        pattern = [[width, 128], [1, width]]
        rows = x.ap(pattern=pattern, offset=0, scalar_offset=table[0:1, slab : slab + 1], indirect_dim=0)
        load(rows, dge_mode=HWDGE)


def slabs(x):
    for row in my_half(x.shape[0], 128) if nl.num_programs() > 1 else range(0, x.shape[0], 128):
        load(x[row : row + 128], dge_mode=HWDGE)


def dynamic_stream(kib, lnc):
    specs = TensorSpec((SLABS * 128, kib * 512), "bfloat16"), TensorSpec((1, SLABS), "int32")
    return profile(slabs_at_offsets, *specs, lnc=lnc)


def static_stream(kib, lnc, size):
    rows = size // (kib * 1024) // 256 * 256
    return profile(slabs, TensorSpec((rows, kib * 512), "bfloat16"), lnc=lnc)


def bandwidth(stream, *args):
    timed = stream(*args)
    return timed.roofline.hbm_bytes / timed.time_ns


def exchanges(x, engine):
    total, peer = load(x), 1 - nl.program_id(0)
    for _ in range(64):
        received = sbuf(*x.shape)
        nisa.sendrecv(src=total, dst=received, send_to_rank=peer, recv_from_rank=peer, pipe_id=0, dma_engine=engine)
        nisa.tensor_tensor(dst=total, data1=total, data2=received, op=nl.add)


def exchange(engine):
    return interval(events(profile(exchanges, TensorSpec((128, 8), "float32"), engine, lnc=2), "sendrecv"))


PREDICTIONS = {
    "dma-one-engine": lambda: held(lone(LOAD, shape=(4, 4096))[1]),
    "dma-load-issue": lambda: held(lone(LOAD)[0]),
    "dma-load-dispatch": partial(dispatch, LOAD),
    "dma-load-payload-base": lambda: TABLE.load_flight_ns,
    "dma-load-notify": partial(notify, LOAD, TABLE.load_flight_ns),
    "dma-store-issue": lambda: held(lone(STORE)[0]),
    "dma-store-dispatch": partial(dispatch, STORE),
    "dma-store-payload-base": lambda: TABLE.store_flight_ns,
    "dma-store-notify": partial(notify, STORE, TABLE.store_flight_ns),
    **line("dge-issue", lambda rows: held(lone(LOAD, HWDGE, (rows, 8))[0]), 16, 128),
    "static-trigger-min": lambda: held(lone(LOAD, STATIC)[0]),
    "static-done": partial(small_transfer, STATIC),
    "dge-done": partial(small_transfer, HWDGE),
    "swdge-issue": lambda: held(lone(LOAD, SWDGE)[0]),
    **{f"packet-{size}": partial(packet, LOAD, size, HWDGE) for size in (256, 512, 2048, 4096)},
    "packet-converting-256": partial(packet, STORE, 256, SWDGE, "float32"),
    **{f"narrow-store-{rows}": partial(narrow_store, rows) for rows in (64, 112)},
    "dyn-issue": lambda: interval(events(dynamic_stream(1, 1), "dma_copy")),
    **{f"stream-lnc1-{kib}k": partial(bandwidth, dynamic_stream, kib, 1) for kib in (2, 4, 6, 9, 16)},
    "stream-lnc1-9k-static": partial(bandwidth, static_stream, 9, 1, SLABS * 128 * 9 * 1024),
    **{f"stream-lnc2-dyn-{kib}k": partial(bandwidth, dynamic_stream, kib, 2) for kib in (6, 9)},
    **{f"stream-lnc2-{kib}k": partial(bandwidth, static_stream, kib, 2, 872_000_000) for kib in (4, 8, 16, 32)},
    "stream-lnc2-134mb": partial(bandwidth, static_stream, 4, 2, 1 << 27),  # the source gives no tiling
    "sendrecv-gpsimd": partial(exchange, nisa.dma_engine.gpsimd_dma),
    "sendrecv-dma": partial(exchange, nisa.dma_engine.dma),
}
