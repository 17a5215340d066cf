"""Single instructions: each is compiled in a small kernel, and its times are read from the profile's timeline."""

from functools import partial

import nki.isa as nisa
import nki.language as nl

from calibration.common import events, held, interval, latency, line, load, profile, psum, sbuf
from nki_compiler import TensorSpec

F32, BF16 = "float32", "bfloat16"
VECTOR, SCALAR, TENSOR = nisa.engine.vector, nisa.engine.scalar, nisa.engine.tensor
STREAM = 8
WARM_STREAM = 96
"""Enough products to lift the Tensor engine's throttle."""


def timed(body, n, dtype=F32, partitions=128, **options):
    """The profile of `body(tile)`, on a tile that comes from HBM."""
    return profile(lambda x: body(load(x)), TensorSpec((partitions, n), dtype), **options)


def done(kind, body, n, dtype=F32, partitions=128):
    return latency(events(timed(body, n, dtype, partitions), kind)[-1])


def fitted(name, kind, body, dtype=F32, partitions=128):
    return line(name, lambda n: done(kind, body, n, dtype, partitions), 64, 512)


def like(tile, dtype=None):
    return sbuf(*tile.shape, dtype=dtype or tile.dtype)


def in_psum(tile):
    moved = psum(*tile.shape)
    nisa.tensor_copy(dst=moved, src=tile, engine=VECTOR)
    return moved


def copy(tile, engine=VECTOR, dtype=None, from_psum=False):
    nisa.tensor_copy(dst=like(tile, dtype), src=in_psum(tile) if from_psum else tile, engine=engine)


def add(tile, from_psum=False):
    nisa.tensor_tensor(dst=like(tile, BF16), data1=tile, data2=in_psum(tile) if from_psum else tile, op=nl.add)


def activate(tile, op=nl.exp):
    nisa.activation(dst=like(tile), op=op, data=tile)


def exp_sum(tile, read=False):
    total = {"reduce_res": sbuf(tile.shape[0], 1)} if read else {}
    command = nisa.reduce_cmd.reset_reduce
    nisa.activation(dst=like(tile), op=nl.exp, data=tile, reduce_op=nl.add, reduce_cmd=command, **total)


def accumulator_read(until):
    """The time of an accumulator read, counted from the end of the activation's own issue."""
    plain, read = (events(timed(partial(exp_sum, read=read), 256), "activation")[-1] for read in (False, True))
    return until(read) - held(plain)


def scan(tile, seeded=False):
    initial = tile[:, 0:1] if seeded else 0.0
    nisa.tensor_tensor_scan(dst=like(tile), data0=tile, data1=tile, initial=initial, op0=nl.multiply, op1=nl.add)


def reduce(tile):
    nisa.tensor_reduce(dst=sbuf(128, 1), op=nl.add, data=tile, axis=1)


def reciprocal(tile):
    nisa.reciprocal(dst=like(tile), data=tile)


def memset(tile):
    nisa.memset(dst=like(tile), value=1.0, engine=VECTOR)


def affine_select(tile):
    pattern = [[1, tile.shape[1]]]
    nisa.affine_select(dst=like(tile), pattern=pattern, channel_multiplier=1, on_true_tile=tile, on_false_value=0.0)


def copy_predicated(tile):
    predicate = like(tile, "uint8")
    nisa.tensor_copy(dst=predicate, src=tile)
    nisa.tensor_copy_predicated(dst=tile, src=0.0, predicate=predicate)


def shuffle(tile):
    nisa.nc_stream_shuffle(dst=like(tile), src=tile, shuffle_mask=list(reversed(range(32))))


def strided_copy(tile):
    nisa.tensor_copy(dst=sbuf(128, tile.shape[1] // 4), src=tile[:, ::4], engine=SCALAR)


def products(k, m, n, dtype=BF16, count=WARM_STREAM, stride=1):
    def body(tile):
        total = psum(m, n)
        for _ in range(count):
            nisa.nc_matmul(dst=total, stationary=tile[:, :m], moving=tile[:, : n * stride : stride])

    return events(timed(body, max(m, n * stride), dtype, k), "nc_matmul")


def transposes(size, memory, engine, dtype=F32, count=4):
    def body(tile):
        results = [memory(size, size, dtype=dtype) for _ in range(4)]
        for index in range(count):
            nisa.nc_transpose(dst=results[index % 4], data=tile, engine=engine)

    return events(timed(body, size, dtype, size), "nc_transpose")


def semaphore_latency():
    result = timed(lambda tile: reduce(in_psum(tile)), 512)
    return events(result, "tensor_reduce")[0].start_ns - events(result, "tensor_copy")[0].done_ns


def dependent_chain(tile):
    for _ in range(STREAM):
        nisa.activation(dst=tile, op=nl.copy, data=tile)


def register_move(tile):
    nisa.scalar_store(tile, nisa.scalar_load(tile) + 1)
    nl.fori_loop(0, 2, lambda trip: nisa.scalar_store(tile, trip))


def two_waits(tile):
    """The sum waits for two other engines, and an instruction holds only one wait."""
    first, second = like(tile), like(tile)
    nisa.activation(dst=first, op=nl.copy, data=tile)
    nisa.iota(dst=second, pattern=[[1, tile.shape[1]]])
    nisa.tensor_tensor(dst=like(tile), data1=first, data2=second, op=nl.add)


def gemv():
    runs = products(128, 128, 1, count=1024)
    return runs[-1].end_ns - runs[0].start_ns


def _product_interval(*shape, **options):
    return lambda: interval(products(*shape, **options))


def _issue_and_done(name, runs):
    return {f"{name}-issue": lambda: interval(runs()), f"{name}-done": lambda: latency(runs()[-1])}


_SIZES = ((128, 64), (128, 256), (128, 1024), (128, 2048), (32, 256))
_NARROW = ((128, 128, 1), (128, 96, 1), (128, 64, 1), (96, 128, 1), (128, 1, 192), (96, 1, 512))

PREDICTIONS = {
    **{f"act-exp-sum-p{p}-n{n}": partial(done, "activation", exp_sum, n, F32, p) for p, n in _SIZES},
    "act-read-acc": partial(accumulator_read, latency),
    "act-read-acc-issue": partial(accumulator_read, held),
    **{f"scan-p{p}-n{n}": partial(done, "tensor_tensor_scan", scan, n, F32, p) for p, n in _SIZES},
    **{f"scan-seed-n{n}": partial(done, "tensor_tensor_scan", partial(scan, seeded=True), n) for n in (256, 1024)},
    "reg-move": partial(done, "move", register_move, 1, "int32", 1),
    "act-table-load": partial(done, "act_table_load", activate, 64),
    "event-semaphore": partial(done, "event_semaphore", two_waits, 64),
    "mm-fp32-issue": _product_interval(128, 128, 512, F32),
    "mm-fp32-k64-issue": _product_interval(64, 128, 512, F32),
    "mm-fp32-k64-done": lambda: latency(products(64, 128, 512, F32)[-1]),
    "mm-fp32-n128-done": lambda: latency(products(128, 128, 128, F32, count=1)[-1]),
    "copy-psum-scalar-n128": partial(done, "tensor_copy", partial(copy, engine=SCALAR, from_psum=True), 128),
    "tr-pe-fp32-issue": lambda: interval(transposes(128, psum, TENSOR)),
    "tr-pe-fp32-done": lambda: latency(transposes(128, psum, TENSOR)[-1]),
    "tr-dve-issue": lambda: interval(transposes(32, sbuf, VECTOR)),
    "tr-dve-done": lambda: latency(transposes(32, sbuf, VECTOR)[-1]),
    **{f"mm-bf16-n{n}": _product_interval(128, 128, n) for n in (1, 128, 256, 512)},
    **{f"mm-bf16-k{k}-m{m}-n{n}": _product_interval(k, m, n) for k, m, n in _NARROW},
    "mm-bf16-gemv-1024": gemv,
    "mm-fp32-strided-issue": _product_interval(128, 128, 512, F32, stride=4),
    **_issue_and_done("mm-bf16-full-clock", partial(products, 128, 128, 512)),
    **_issue_and_done("mm-bf16-throttled", partial(products, 128, 128, 512, count=4)),
    **_issue_and_done("tr-pe-bf16-full-clock", partial(transposes, 128, psum, TENSOR, BF16, WARM_STREAM)),
    **_issue_and_done("tr-pe-bf16-throttled", partial(transposes, 128, psum, TENSOR, BF16)),
    **_issue_and_done("tr-pe-fp32-full-clock", partial(transposes, 128, psum, TENSOR, F32, WARM_STREAM)),
    **_issue_and_done("tr-pe-fp32-throttled", partial(transposes, 128, psum, TENSOR)),
    "semaphore-latency": semaphore_latency,
    **line("copy-act-strided", lambda n: done("tensor_copy", strided_copy, 4 * n), 128, 512),
    "act-dep-trn1": lambda: interval(events(timed(dependent_chain, 1, target="trn1"), "activation")),
    "launch-fixed": lambda: timed(copy, 64).launch_ns,
    **fitted("tt-fp32", "tensor_tensor", add),
    **fitted("tt-bf16", "tensor_tensor", add, BF16),
    **fitted("tt-psum", "tensor_tensor", partial(add, from_psum=True), BF16),
    **fitted("copy-dve-fp32", "tensor_copy", copy),
    **fitted("copy-dve-bf16", "tensor_copy", copy, BF16),
    **fitted("cast-dve-down", "tensor_copy", partial(copy, dtype=BF16)),
    **fitted("cast-dve-up", "tensor_copy", partial(copy, dtype=F32), BF16),
    **fitted("copy-dve-psum", "tensor_copy", partial(copy, from_psum=True)),
    **fitted("copy-act-sbuf", "tensor_copy", partial(copy, engine=SCALAR)),
    **fitted("copy-act-psum", "tensor_copy", partial(copy, engine=SCALAR, from_psum=True)),
    **fitted("reduce-fp32", "tensor_reduce", reduce),
    **fitted("reduce-bf16", "tensor_reduce", reduce, BF16),
    **fitted("recip", "reciprocal", reciprocal),
    **fitted("act-exp", "activation", activate),
    **fitted("act-exp-bf16", "activation", activate, BF16),
    **fitted("act-copy", "activation", partial(activate, op=nl.copy)),
    **fitted("memset", "memset", memset, BF16),
    **fitted("affine-select", "affine_select", affine_select),
    **fitted("copy-pred", "tensor_copy_predicated", copy_predicated),
    **fitted("shuffle", "nc_stream_shuffle", shuffle, BF16, 32),
}
