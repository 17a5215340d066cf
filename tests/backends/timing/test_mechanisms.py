"""Effects that depend on more than one instruction's form, and the range of an estimate."""

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import events, held, load, profile, psum, sbuf

from nki_compiler import TensorSpec
from nki_compiler.backends.timing.uncertainty import DEVICE_OVER_ESTIMATE

TILE = TensorSpec((128, 512), "bfloat16")
FULL_NS, THROTTLED_NS = (512 + 10) / 2.4, 512 / 1.2


def products(tile, count):
    total = psum(128, 512)
    for _ in range(count):
        nisa.nc_matmul(total, tile[:, :128], tile)
    return total


def test_the_tensor_engine_speeds_up_under_load_and_slows_down_after_a_pause():
    def kernel(x):
        tile = load(x)
        nisa.tensor_copy(tile, products(tile, 20))
        for _ in range(4):
            nisa.reciprocal(tile, tile)
        products(tile, 2)

    times = [held(event) for event in events(profile(kernel, TILE), "nc_matmul")]
    assert times[:9] + times[20:] == pytest.approx([THROTTLED_NS] * 11)
    assert times[11:20] == pytest.approx([FULL_NS] * 9)


@pytest.mark.parametrize(("target", "time_ns"), [("trn2", THROTTLED_NS), ("trn1", 522 / 2.8)])
def test_products_on_half_the_array_never_lift_the_throttle_which_trn1_lacks(target, time_ns):
    def kernel(x):
        products(load(x), 40)

    timed = profile(kernel, TensorSpec((64, 512), "bfloat16"), target=target)
    assert [held(event) for event in events(timed, "nc_matmul")] == pytest.approx([time_ns] * 40)


def test_a_product_that_is_longer_than_a_window_lifts_the_throttle():
    def kernel(x):
        tile, total = load(x), psum(128, 4096)
        for _ in range(3):
            nisa.nc_matmul(total, tile[:, :128], tile)

    timed = profile(kernel, TensorSpec((128, 4096), "float32"), target="trn3")
    full_ns = 4 * 4096 / 2.4
    assert [held(event) for event in events(timed, "nc_matmul")] == pytest.approx([2 * full_ns, full_ns, full_ns], 0.01)


@pytest.mark.parametrize(("first", "gbps"), [(0, 27.2), (1, 0.4 * 27.2), (2, 27.2)])
def test_a_dma_that_starts_inside_a_word_is_slower(first, gbps):
    def kernel(x):
        load(x[:, first : first + 256])

    (moving,) = events(profile(kernel, TILE), "dma_copy", moving=True)
    assert held(moving) == pytest.approx(75 + 8 * (512 / gbps + 4.7))


@pytest.mark.parametrize(("mode", "overlap"), [(nisa.dge_mode.hwdge, False), (nisa.dge_mode.none, True)])
def test_transposes_by_hardware_dge_do_not_overlap(mode, overlap):
    def kernel(x):
        for row in (0, 16):
            nisa.dma_transpose(sbuf(128, 16, dtype=x.dtype), x[row : row + 16, :128], dge_mode=mode)

    first, second = events(profile(kernel, TILE), "dma_transpose", moving=True)
    assert (second.start_ns < first.done_ns) == overlap


@pytest.mark.parametrize(("op", "engine"), [(nl.bitwise_xor, "vector"), (nl.add, "gpsimd")])
def test_a_bit_operator_runs_on_vector_although_it_names_gpsimd(op, engine):
    def kernel(x):
        tile = load(x)
        nisa.tensor_tensor(tile, tile, tile, op, engine=nisa.engine.gpsimd)

    assert [event.engine for event in events(profile(kernel, TensorSpec((128, 8), "int32")), "tensor_tensor")] == [
        engine
    ]


def test_the_range_follows_the_bound_and_widens_with_assumed_costs():
    def kernel(x, engine):
        tile = load(x)
        for _ in range(200):
            nisa.tensor_copy(sbuf(*x.shape), tile, engine=engine)

    measured, assumed = (profile(kernel, TILE, engine) for engine in (nisa.engine.scalar, nisa.engine.gpsimd))
    assert (measured.bound, assumed.bound) == ("compute", "compute")
    low, high = DEVICE_OVER_ESTIMATE["compute"]
    assert measured.to_json(advice=False)["range_ns"] == pytest.approx(
        [low * measured.time_ns, high * measured.time_ns]
    )
    assert assumed.range_ns[0] < 0.9 * low * assumed.time_ns and assumed.range_ns[1] > 1.2 * high * assumed.time_ns
