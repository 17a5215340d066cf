"""What a timeline says of the loop trips that it leaves out: the tiles that live through them, and whose they are."""

import json
from collections import Counter

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import events, profile

from nki_compiler import TensorSpec
from nki_compiler.backends.timing.perfetto import trace_json
from nki_compiler.backends.timing.timeline import live_bytes

TILE = TensorSpec((128, 512), "float32")
TILE_BYTES = 4 * 512


def add_often(total, tile, trips):
    nl.fori_loop(0, trips, lambda trip: nisa.tensor_tensor(total, total, tile, nl.add))


def lives(timed, name):
    return [life for life in timed.timeline.lifetimes if life.tensor.display_name == name]


def live_at(timed, time_ns):
    return [count for time, count in live_bytes(timed.timeline.lifetimes, 0, "sbuf") if time <= time_ns][-1]


@pytest.mark.parametrize("nested", [False, True])
def test_a_tile_lives_until_the_last_trip_that_reads_it(nested):
    def kernel(x):
        weights = nl.load(x)
        total = nl.load(x)
        if nested:
            nl.fori_loop(0, 500, lambda trip: add_often(total, weights, 2))
        else:
            add_often(total, weights, 1000)
        add_often(total, total, 1000)

    timed = profile(kernel, TILE)
    (weights,) = lives(timed, "weights")
    second_loop = list(timed.timeline.folds)[-1]
    assert 0.98 * (timed.time_ns - (second_loop.end_ns - second_loop.start_ns)) < weights.end_ns < second_loop.start_ns
    assert [live_at(timed, share * timed.time_ns) for share in (0.3, 0.95)] == [2 * TILE_BYTES, TILE_BYTES]


def test_a_tile_that_only_the_trips_use_lives_through_them_all():
    def kernel(x):
        kept = nl.ndarray(x.shape, x.dtype, buffer=nl.sbuf)
        nl.fori_loop(0, 1000, lambda trip: nisa.dma_copy(kept, x))

    timed = profile(kernel, TILE)
    (kept,) = lives(timed, "kept")
    assert kept.end_ns - kept.start_ns > 0.99 * timed.time_ns


def test_a_tile_of_an_outer_trip_lives_through_its_inner_loop_and_no_longer():
    def kernel(x):
        total = nl.load(x)

        def step(trip):
            first = nl.load(x)
            add_often(total, first, 100)
            second = nl.load(x)
            add_often(total, second, 100)

        nl.fori_loop(0, 3, step)

    timed = profile(kernel, TILE)
    for name in "first", "second":
        lengths = [life.end_ns - life.start_ns for life in lives(timed, name)]
        assert lengths == pytest.approx([timed.time_ns / 6] * 3, rel=0.05)
    assert timed.memory[0].peak_bytes == 2 * TILE_BYTES
    assert timed.memory[0].peak_ns == lives(timed, "first")[0].start_ns


def test_the_drawn_and_the_folded_trips_add_up():
    def kernel(x):
        tile = nl.load(x)
        nl.fori_loop(0, 1000, lambda trip: (nl.load(x), add_often(tile, tile, 50))[1])

    timed = profile(kernel, TILE)
    folded = Counter()
    for barrier, trips in timed.timeline.folds.values():
        folded[barrier.site.line] += trips
    outer, inner = kernel.__code__.co_firstlineno + 2, add_often.__code__.co_firstlineno + 1
    drawn = len(events(timed, "dma_copy")) - 1
    assert folded == {outer: 1000 - drawn, inner: 50 * drawn - len(events(timed, "tensor_tensor"))}


def test_a_band_of_the_trace_names_its_loop_and_its_trips():
    def kernel(x):
        tile = nl.load(x)
        add_often(tile, tile, 5000)

    timed = profile(kernel, TILE)
    slices = json.loads(trace_json(timed))["traceEvents"]
    (band,) = (each for each in slices if "trips" in each.get("args", ()))
    folded = 5000 - sum(each["name"] == "tensor_tensor" for each in slices)
    loop = f"test_timeline.py:{add_often.__code__.co_firstlineno + 1}"
    assert band["name"] == f"{folded:,} more trips of the loop at {loop}, not drawn"
    assert band["args"] == {"source": loop, "trips": folded}
