"""The figures of a profile, and the forms that it is written in."""

import inspect
import json
from collections import defaultdict
from itertools import pairwise

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration import kernels
from calibration.common import hbm, load, profile, psum, sbuf
from rich.console import Console

from nki_compiler import TensorSpec
from nki_compiler.backends.timing.perfetto import trace_json
from nki_compiler.backends.timing.report import render


def spec(*shape, dtype="float32"):
    return TensorSpec(shape, dtype)


def products(x):
    tile, total = load(x), psum(128, 512)
    for _ in range(400):
        nisa.nc_matmul(total, tile[:, :128], tile)  # the hot line


def small_loads(x):
    for column in range(0, x.shape[1], 8):
        load(x[:, column : column + 8])


def chain(x):
    tile = load(x)
    for _ in range(300):
        nisa.tensor_scalar(tile, tile, nl.add, 1.0)


CASES = {
    "compute": (products, [spec(128, 512, dtype="bfloat16")], 1),
    "bandwidth": (kernels.copy, [spec(4096, 4096), True], 2),
    "DMA issue": (small_loads, [spec(128, 800)], 1),
    "latency": (chain, [spec(128, 1)], 1),
    "within HBM": (lambda x: nisa.dma_copy(x[:4096], x[4096:]), [spec(8192, 4096)], 1),
    "loop": (kernels.multiply_add, [spec(1024, 2048), ("vector", "gpsimd"), 50], 2),
}


@pytest.fixture(scope="module")
def profiles():
    return {name: profile(kernel, *args, lnc=lnc) for name, (kernel, args, lnc) in CASES.items()}


def text_of(timed):
    console = Console(width=200, color_system=None)
    with console.capture() as captured:
        console.print(render(timed, advice=False))
    return captured.get()


@pytest.mark.parametrize("bound", ["compute", "bandwidth", "DMA issue", "latency"])
def test_the_limiting_bound_is_named(profiles, bound):
    assert profiles[bound].bound == bound


@pytest.mark.parametrize("name", CASES)
def test_the_parts_add_up_to_the_time(profiles, name):
    timed = profiles[name]
    assert sum(timed.bounds.values()) == pytest.approx(timed.time_ns)
    assert timed.launch_ns + sum(line.time_ns for line in timed.lines) == pytest.approx(timed.time_ns)
    for use in timed.engines:
        assert use.busy_ns + sum(use.idle_ns.values()) == pytest.approx(timed.time_ns)
    assert 0 < timed.roofline.share < 1


def test_a_matmul_is_compared_with_the_peak_of_the_tensor_engine(profiles):
    timed = profiles["compute"]
    assert timed.roofline.flops == 400 * 2 * 128 * 128 * 512
    assert timed.roofline.peak_gflops == pytest.approx(2 * 128 * 128 * 2.4)
    assert timed.roofline.hbm_bytes == 128 * 512 * 2
    assert timed.engines[0].busy_ns == pytest.approx(400 * 217 + 1.25 * 3413 / 2, rel=0.01)  # with the warm-up
    assert timed.cycles == round(2.4 * timed.time_ns)


def test_the_hot_line_heads_the_critical_path(profiles):
    source, first = inspect.getsourcelines(products)
    assert "the hot line" in source[profiles["compute"].lines[0].site.line - first]


def test_idle_time_is_attributed_to_its_cause(profiles):
    (vector,) = (use for use in profiles["latency"].engines if use.engine == "vector")
    assert next(iter(vector.idle_ns)) == "own results"


def test_the_peak_counts_only_tiles_that_are_live_together():
    def kernel(x):
        tile = load(x)
        for _ in range(5):
            following = sbuf(*x.shape)
            nisa.tensor_copy(following, tile)
            tile = following
        nisa.tensor_copy(psum(128, 100), tile[:, :100])

    peaks = {use.memory: use.peak_bytes for use in profile(kernel, spec(128, 1000)).memory}
    assert peaks == {"sbuf": 2 * 4000, "psum": 400}


def test_regions_nest():
    def kernel(x):
        nl.profiler_region_open("outer")
        tile = load(x)
        nl.profiler_region_open("[bold]inner")
        nisa.tensor_copy(sbuf(*x.shape), tile)
        nl.profiler_region_close()
        nl.profiler_region_close()

    timed = profile(kernel, spec(128, 512))
    outer, inner = timed.regions
    assert [(r.name, r.instructions) for r in (outer, inner)] == [("outer", 2), ("outer|[bold]inner", 1)]
    assert inner.critical_ns == pytest.approx(160 + 0.52 * 512, rel=0.02)
    assert "[bold]inner" in text_of(timed)


def test_a_profile_says_when_it_relies_on_assumed_costs(profiles):
    def on_gpsimd(x):
        nisa.tensor_copy(sbuf(*x.shape), load(x), engine=nisa.engine.gpsimd)

    assert profiles["compute"].notice is None
    assert "tensor_copy on GpSimd" in profile(on_gpsimd, spec(128, 8192)).notice
    assert "trn1 are assumed" in text_of(profile(chain, spec(128, 1), target="trn1"))


@pytest.mark.parametrize("name", CASES)
def test_the_drawn_critical_path_has_no_gap_but_for_trips_left_out(profiles, name):
    timeline = profiles[name].timeline
    spans = sorted(part[1:] for part in (*timeline.path, *(i for i in timeline.intervals if i.kind != "barrier")))
    assert [start for start, _ in spans[1:]] == pytest.approx([end for _, end in spans[:-1]])
    assert (spans[0][0], spans[-1][1]) == pytest.approx((0, profiles[name].time_ns))


def test_a_kernel_without_instructions_takes_the_launch_time():
    timed = profile(lambda x: hbm(1, 1), spec(1, 1))
    assert timed.time_ns == pytest.approx(11600, abs=1)
    assert "latency 100%" in text_of(timed)
    assert json.loads(json.dumps(timed.to_json(), allow_nan=False))["advice"] == []


@pytest.mark.parametrize("name", CASES)
def test_the_trace_has_no_overlapping_slices_on_a_thread(profiles, name):
    threads = defaultdict(list)
    for event in json.loads(trace_json(profiles[name]))["traceEvents"]:
        if event["ph"] == "X":
            assert event["dur"] >= 0
            threads[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert {process for process, _ in threads} == set(range(1, 1 + profiles[name].lnc))
    for slices in threads.values():
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(slices))
        assert 1000 * slices[-1][1] <= profiles[name].time_ns + 1
