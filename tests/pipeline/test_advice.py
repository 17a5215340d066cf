"""Advice must give the time of the kernel that a user who follows it would write."""

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import load, profile, psum, sbuf

from nki_compiler import TensorSpec

WIDE = TensorSpec((128, 2048), "float32")


def advice(timed, code):
    return next((item for item in timed.advice if item.code == code), None)


def small_loads(x, mode):
    for column in range(0, x.shape[1], 16):
        load(x[:, column : column + 16], dge_mode=mode)


def evictions(x, alternate):
    tile = load(x)
    for index in range(100):
        total = psum(128, 512)
        nisa.nc_matmul(total, tile[:, :128], tile[:, :512])
        engine = nisa.engine.scalar if alternate and index % 2 == 0 else nisa.engine.vector
        nisa.tensor_copy(sbuf(128, 512), total, engine=engine)


def reloads(x, once):
    kept = load(x) if once else None
    for _ in range(20):
        nisa.tensor_reduce(sbuf(128, 1), nl.add, (kept if once else load(x))[:, :64], axis=1)


def loop(x, factor):
    tile = load(x)

    def body(trip):
        for _ in range(factor):
            nisa.tensor_scalar(tile, tile, nl.add, 1.0)

    nl.fori_loop(0, 35, body, step=factor)


@pytest.mark.parametrize(
    ("code", "kernel", "x", "written", "advised"),
    [
        ("static-descriptors", small_loads, WIDE, nisa.dge_mode.unknown, nisa.dge_mode.none),
        ("move-tensor_copy", evictions, TensorSpec((128, 512), "bfloat16"), False, True),
        ("load-once", reloads, WIDE, False, True),
        ("unroll", loop, WIDE, 1, 7),
    ],
)
def test_the_number_is_that_of_the_changed_kernel(code, kernel, x, written, advised):
    before, after = profile(kernel, x, written), profile(kernel, x, advised)
    assert advice(before, code).time_ns == pytest.approx(after.time_ns)
    assert after.time_ns < before.time_ns
    assert advice(before, code).sites


def test_advice_counts_the_instructions():
    item = advice(profile(small_loads, WIDE, nisa.dge_mode.swdge), "static-descriptors")
    assert "DMA issue" in item.finding
    assert "these 128 DMAs" in item.change


def test_a_large_kernel_is_compiled_only_for_the_changes_with_most_at_stake(monkeypatch):
    def kernel(x):
        for _ in range(3):
            small_loads(x, nisa.dge_mode.swdge)

    codes = {"static-descriptors", "load-once", "hardware-descriptors"}
    assert {item.code for item in profile(kernel, WIDE).advice} == codes
    monkeypatch.setattr("nki_compiler.pipeline.advice._INSTRUCTIONS_COMPILED", 100)
    assert {item.code for item in profile(kernel, WIDE).advice} == codes - {"hardware-descriptors"}


def test_run_time_offsets_get_hardware_descriptors_where_the_device_has_them():
    def kernel(x):
        def body(trip):
            for row in range(32):
                load(x.ap([[2048, 1], [1, 64]], offset=64 * row, scalar_offset=trip, indirect_dim=0))

        nl.fori_loop(0, 11, body)

    assert [item.code for item in profile(kernel, WIDE).advice] == ["hardware-descriptors"]
    assert profile(kernel, WIDE, target="trn1").advice == []


def test_a_tile_that_is_changed_is_not_shared():
    def kernel(x):
        for _ in range(20):
            tile = load(x)
            nisa.memset(tile[:, :1], 0.0)

    assert advice(profile(kernel, WIDE), "load-once") is None
