"""The event model: what overlaps, what is shared, and how loops are followed."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from calibration.common import build, events, hbm, load, profile, sbuf

from nki_compiler import DeviceError, TensorSpec
from nki_compiler.backends import timing
from nki_compiler.dialects.trn import WaitAttr, cores_of
from nki_compiler.target.limits import Limits

TILE = TensorSpec((128, 2048), "float32")
COUNT = TensorSpec((1, 1), "int32")


def double(tile, engine=nisa.engine.vector):
    nisa.tensor_scalar(tile, tile, nl.multiply, 2.0, engine=engine)


def looped(x, lower, upper, step=1):
    tile = load(x)
    nl.fori_loop(lower, upper, lambda trip: double(tile), step=step)


def counted(x, count):
    looped(x, 0, nisa.scalar_load(load(count)))


def runs_of(timed, kind):
    return sum(count for op, count in timed.executions().items() if op.form.kind == kind)


def test_independent_instructions_overlap_and_dependent_ones_wait():
    def kernel(x):
        tile = load(x)
        first, second = sbuf(*x.shape), sbuf(*x.shape)
        nisa.tensor_copy(first, tile)
        nisa.tensor_copy(second, tile)
        double(second)

    timed = profile(kernel, TILE)
    (first, second), (third,) = events(timed, "tensor_copy"), events(timed, "tensor_scalar")
    assert second.start_ns == first.end_ns < first.done_ns
    assert third.start_ns == pytest.approx(second.done_ns + 24)


def test_a_short_instruction_completes_no_sooner_than_the_one_before():
    def kernel(x):
        tile = load(x)
        nisa.tensor_copy(sbuf(*x.shape), tile)
        nisa.memset(sbuf(128, 1), 0.0, engine=nisa.engine.vector)

    timed = build(kernel, TILE, optimize=False).profile()
    (long,), (short,) = events(timed, "tensor_copy"), events(timed, "memset")
    assert short.done_ns == long.done_ns > short.end_ns > long.end_ns


@pytest.mark.parametrize(("other", "together"), [(nisa.engine.scalar, True), (nisa.engine.gpsimd, False)])
def test_fast_vector_work_shares_a_bus_with_gpsimd_only(other, together):
    def kernel(x):
        tile = load(x)
        for engine in (nisa.engine.vector, other):
            nisa.tensor_copy(sbuf(*x.shape), tile, engine=engine)

    first, second = events(profile(kernel, TILE), "tensor_copy")
    assert (second.start_ns - first.start_ns < 1024 / 0.96 - 1) == together


def test_two_cores_share_the_bandwidth_of_hbm():
    def kernel(x):
        for row in range(0, x.shape[0], 128):
            load(x[row : row + 128])

    x = TensorSpec((128 * 200, 4096), "float32")
    one, two = (profile(kernel, x, lnc=lnc) for lnc in (1, 2))
    assert one.roofline.hbm_bytes / one.time_ns == pytest.approx(423, rel=0.03)
    assert two.roofline.hbm_bytes / two.time_ns == pytest.approx(647, rel=0.03)


@pytest.mark.parametrize(("second_partition", "side_by_side"), [(0, False), (64, True)])
def test_transfers_on_different_dma_engines_run_side_by_side(second_partition, side_by_side):
    def kernel(x):
        for partition in (0, second_partition):
            nisa.dma_copy(sbuf(128, x.shape[1])[partition : partition + 8], x)

    first, second = events(profile(kernel, TensorSpec((8, 8192), "float32")), "dma_copy", moving=True)
    assert (second.start_ns < first.end_ns) == side_by_side


def test_a_small_transfer_does_not_wait_for_the_whole_of_another_queue():
    def kernel(big, small):
        nisa.dma_copy(hbm(*big.shape), big, dge_mode=nisa.dge_mode.none)
        double(load(small))

    timed = profile(kernel, TensorSpec((4096, 4096), "float32"), TILE)
    assert events(timed, "tensor_scalar")[0].done_ns < timed.time_ns / 5


def test_a_core_barrier_holds_the_early_core():
    def kernel(x):
        out = hbm(*x.shape)
        if nl.program_id(0) == 1:
            nisa.dma_copy(out, x)
        nisa.core_barrier(out, (0, 1))

    timed = profile(kernel, TILE, lnc=2)
    stored = max(event.done_ns for event in timed.timeline.events if event.engine == "dma")
    assert events(timed, "core_barrier")[0].start_ns >= stored


@pytest.mark.parametrize(
    "bounds", [(0, 0), (5, 2), (0, 1), (0, 9), (0, 10), (0, 11), (0, 12), (3, 1000, 7), (-50, 77, 2), (0, 100_000)]
)
def test_a_loop_of_static_bounds_needs_no_data(bounds):
    assert runs_of(profile(looped, TILE, *bounds), "tensor_scalar") == len(range(*bounds))


def test_every_trip_adds_the_same_time():
    times = [profile(looped, TILE, 0, trips).time_ns for trips in (2, 3, 100_002)]
    assert times[2] - times[0] == pytest.approx(100_000 * (times[1] - times[0]))


def test_an_inner_bound_may_follow_the_outer_variable():
    def kernel(x):
        tile = load(x)
        nl.fori_loop(0, 40, lambda outer: nl.fori_loop(0, outer * 2, lambda inner: double(tile)))

    assert runs_of(profile(kernel, TILE), "tensor_scalar") == sum(2 * outer for outer in range(40))


def test_a_long_loop_keeps_only_its_first_trips():
    timed = profile(looped, TILE, 0, 100_000)
    left_out = sum(span.end_ns - span.start_ns for span in timed.timeline.intervals if span.kind == "repeats")
    assert len(timed.timeline.events) < 500
    assert left_out == pytest.approx(timed.time_ns, rel=0.001)


def test_a_bound_from_a_tensor_needs_data():
    program = build(counted, TILE, COUNT)
    with pytest.raises(ValueError, match=r"depends on its data.*test_simulation\.py:\d+"):
        program.profile()
    timed = program.profile(np.zeros(TILE.shape, np.float32), np.array([[23]], np.int32))
    assert runs_of(timed, "tensor_scalar") == 23


def test_an_offset_from_a_tensor_needs_no_data():
    def kernel(x, index):
        row = nisa.scalar_load(load(index))

        def body(i):
            load(x.ap([[2048, 1], [1, 2048]], scalar_offset=row + i, indirect_dim=0))

        nl.fori_loop(0, 3, body)

    assert runs_of(profile(kernel, TILE, COUNT), "dma_copy") == 1 + 3


def test_a_run_past_the_limit_is_refused():
    with pytest.raises(DeviceError) as raised:
        profile(looped, TILE, 0, 2_000_000_000, limits=Limits(max_steps=10_000))
    assert raised.value.diagnostic.code == "step-limit"
    assert raised.value.diagnostic.file == __file__


def test_a_wait_that_is_never_met_is_a_located_deadlock():
    module = build(lambda x: double(load(x)), TILE).module
    (op,) = (op for op in cores_of(module)[0].streams()["vector"] if op.form.kind == "tensor_scalar")
    op.properties["wait"] = WaitAttr.of((5, 9))
    with pytest.raises(DeviceError, match="S5 >= 9") as raised:
        timing.profile(module, Limits())
    assert (raised.value.diagnostic.code, raised.value.diagnostic.line) == ("deadlock", op.site.line)


def test_a_count_from_a_register_is_timed_for_each_value():
    def kernel(x):
        tile = sbuf(*x.shape)

        def body(rows):
            pattern = [[2048, rows], [1, 2048]]
            nisa.dma_copy(tile.ap(pattern), x.ap(pattern))

        nl.fori_loop(-4, 9, body, step=4)

    moved = [event.end_ns - event.start_ns for event in events(profile(kernel, TILE), "dma_copy", moving=True)]
    assert moved == pytest.approx([75 + rows * (8192 / 27.2 + 4.7) for rows in (0, 0, 4, 4)], abs=20)


def test_a_bound_that_passes_through_a_spilled_register_needs_no_data():
    def kernel(x):
        tile, cell = load(x), sbuf(1, 1, dtype="int32")

        def body(outer):
            bounds = [outer + n for n in range(80)]
            for bound in bounds:
                nl.fori_loop(0, bound, lambda inner: double(tile))
            for bound in bounds:
                nisa.scalar_store(cell, bound)

        nl.fori_loop(0, 2, body)

    timed = profile(kernel, TILE)
    assert runs_of(timed, "tensor_load") > 0
    assert runs_of(timed, "tensor_scalar") == sum(outer + n for outer in range(2) for n in range(80))


@pytest.mark.parametrize("counts", [(1, 1), (7, 2), (5, 5), (6, 7), (2, 1000), (1000, 1), (10_000, 10), (30, 31, 32)])
def test_nested_loops_count_every_trip_and_draw_few(counts):
    def kernel(x):
        tile = load(x)

        def nest(counts):
            nisa.memset(tile[:, :1], 0.0)
            nl.fori_loop(0, counts[0], lambda trip: nest(counts[1:]) if counts[1:] else double(tile))

        nest(counts)

    timed = profile(kernel, TILE)
    assert runs_of(timed, "tensor_scalar") == np.prod(counts)
    assert runs_of(timed, "memset") == 1 + np.cumprod(counts[:-1]).sum()
    assert len(events(timed, "tensor_scalar")) <= min(np.prod(counts), 1000)


@pytest.mark.parametrize(
    "inner",
    [
        lambda i: (i, i + 9, 1),
        lambda i: (i, 40, 1),
        lambda i: (0, i, 16),
        lambda i: (30, i, 1),
        lambda i: (i, i + i, 25),
        lambda i: (i * 2, i * 2 + 12, 1),
    ],
)
def test_skipping_outer_trips_follows_inner_bounds_that_move(inner):
    def kernel(x):
        tile = load(x)

        def row(i):
            lower, upper, step = inner(i)
            nl.fori_loop(lower, upper, lambda j: double(tile), step=step)

        nl.fori_loop(0, 120, row)

    assert runs_of(profile(kernel, TILE), "tensor_scalar") == sum(len(range(*inner(i))) for i in range(120))


def test_a_short_loop_is_drawn_in_full():
    assert len(events(profile(looped, TILE, 0, 20), "tensor_scalar")) == 20


def test_skipping_a_loop_takes_no_value_from_the_loads_after_it():
    def kernel(x, count):
        looped(x, 0, 1000)
        counted(x, count)

    program = build(kernel, TILE, COUNT, optimize=False)
    timed = program.profile(np.zeros(TILE.shape, np.float32), np.array([[23]], np.int32))
    assert runs_of(timed, "tensor_scalar") == 1023


def test_an_endless_loop_is_refused_without_running_to_the_limit():
    def kernel(x):
        tile = load(x)
        nl.while_loop(nisa.register_alloc(1), lambda register: double(tile) or register)

    with pytest.raises(DeviceError) as raised:
        profile(kernel, TILE, limits=Limits(max_steps=10**15))
    assert raised.value.diagnostic.code == "step-limit"
