"""Advice must give the time of the kernel that a user who follows it would write."""

import re

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from calibration.common import load, profile, psum, sbuf
from rich.console import Console

import nki_compiler
from nki_compiler import TensorSpec
from nki_compiler.backends.timing.report import render
from nki_compiler.pipeline.candidates import ADVISED

WIDE = TensorSpec((128, 2048), "float32")


def advice(timed, code):
    return next((item for item in timed.advice if item.code == code), None)


def small_loads(x, mode):
    for column in range(0, x.shape[1], 16):
        load(x[:, column : column + 16], dge_mode=mode)


def evictions(x, moved):
    tile = load(x)
    for index in range(100):
        total = psum(128, 512)
        nisa.nc_matmul(total, tile[:, :128], tile[:, :512])
        engine = nisa.engine.scalar if index * moved % 100 < moved else nisa.engine.vector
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
        ("load-once", reloads, WIDE, False, True),
        ("unroll", loop, WIDE, 1, 7),
    ],
)
def test_the_number_is_that_of_the_changed_kernel(code, kernel, x, written, advised):
    before, after = profile(kernel, x, written), profile(kernel, x, advised)
    assert advice(before, code).time_ns == pytest.approx(after.time_ns)
    assert after.time_ns < before.time_ns
    assert advice(before, code).sites


def test_a_share_of_the_calls_moves_to_another_engine():
    x = TensorSpec((128, 512), "bfloat16")
    item = advice(profile(evictions, x, 0), "move-tensor_copy")
    moved = int(
        re.fullmatch(r"with engine=nisa.engine.scalar for these (\d+) tensor_copy calls, evenly spread,", item.change)[
            1
        ]
    )
    assert item.time_ns == pytest.approx(profile(evictions, x, moved).time_ns)


def test_advice_counts_the_instructions():
    item = advice(profile(small_loads, WIDE, nisa.dge_mode.swdge), "static-descriptors")
    assert "DMA issue" in item.finding
    assert "these 128 DMAs" in item.change


def test_the_finding_is_a_cost_that_the_change_removes():
    def kernel(x):
        for row in range(4):
            nl.store(x[row], load(x[row]))

    timed = profile(kernel, TensorSpec((4, 128, 1024), "float32"))
    assert timed.bounds["bandwidth"] > timed.bounds["latency"] - timed.launch_ns + timed.bounds["DMA issue"]
    assert re.search("DMA (issue|latency)", advice(timed, "static-descriptors").finding)


def test_a_large_kernel_is_compiled_only_for_the_changes_with_most_at_stake(monkeypatch):
    def kernel(x):
        for _ in range(3):
            small_loads(x, nisa.dge_mode.swdge)

    assert {item.code for item in profile(kernel, WIDE).advice} >= {
        "static-descriptors",
        "load-once",
        "hardware-descriptors",
    }
    monkeypatch.setattr("nki_compiler.pipeline.advice._INSTRUCTIONS_COMPILED", 100)
    timed = profile(kernel, WIDE)
    assert len(timed.advice) + len(timed.tried) == 2
    assert advice(timed, "static-descriptors")


def test_run_time_offsets_get_hardware_descriptors_where_the_device_has_them():
    def kernel(x):
        def body(trip):
            for row in range(32):
                load(x.ap([[2048, 1], [1, 64]], offset=64 * row, scalar_offset=trip, indirect_dim=0))

        nl.fori_loop(0, 11, body)

    assert advice(profile(kernel, WIDE), "hardware-descriptors")
    assert advice(profile(kernel, WIDE, target="trn1"), "hardware-descriptors") is None


def test_a_tile_that_is_changed_is_not_shared():
    def kernel(x):
        for _ in range(20):
            tile = load(x)
            nisa.memset(tile[:, :1], 0.0)
            nisa.tensor_reduce(sbuf(128, 1), nl.add, tile, axis=1)

    assert advice(profile(kernel, WIDE), "load-once") is None


def rows_to_a_run_time_bound(x, count):
    total = load(x[0])
    nl.fori_loop(0, nisa.scalar_load(count), lambda i: nisa.tensor_tensor(total, total, load(x[i]), nl.add))
    nl.store(x[0], total)


def test_a_loop_with_a_run_time_bound_is_timed_with_the_data_that_was_given():
    arguments = np.zeros((64, 128, 64), np.float32), np.array([[61]], np.int32)
    program = nki_compiler.compile(rows_to_a_run_time_bound, *arguments)
    assert advice(program.profile(*arguments), "unroll").time_ns < 0.7 * program.profile(*arguments).time_ns
    assert advice(program.profile(arguments[0], np.array([[2]], np.int32)), "unroll") is None


def test_what_was_tried_without_gain_is_listed_and_is_no_remedy():
    def kernel(x):
        tile = load(x)
        for _ in range(40):  # Each copy waits for the last, so a slower engine cannot help.
            nisa.tensor_copy(copy := sbuf(*x.shape), tile)
            nisa.tensor_tensor(tile, tile, copy, nl.add)
        nl.store(x, tile)

    timed = profile(kernel, WIDE)
    attempt = next(each for each in timed.tried if each.code == "move-tensor_copy")
    assert attempt.time_ns > timed.time_ns
    assert "idle engine" in timed.general_remedy
    assert "idle engine" not in timed.remedy
    assert {"code": attempt.code, "change": attempt.change, "time_ns": attempt.time_ns} in timed.to_json()["tried"]
    console = Console(width=200)
    with console.capture() as capture:
        console.print(render(timed))
    assert attempt.change in capture.get().partition("tried without gain")[2]


def test_a_change_that_would_spill_is_not_advised():
    def kernel(x):
        def body(i):
            nl.store(x[0], load(x[i]))

        nl.fori_loop(1, 4, body)

    timed = profile(kernel, TensorSpec((4, 128, 40000), "float32"))
    assert not any(each.code == "prefetch" for each in timed.advice)


@pytest.mark.parametrize("target", ["trn1", "trn2", "trn3"])
def test_every_piece_of_advice_leads_to_a_kernel_without_warnings(target):
    def kernel(x):
        def body(i):
            for _ in range(6):
                total, weights = psum(128, 512), load(x[0][:, :128])
                nisa.nc_matmul(total, weights, load(x[i]))
                nisa.tensor_copy(result := sbuf(128, 512), total)
                nl.store(x[i], nl.add(nl.multiply(result, 0.5), 1.0))

        nl.fori_loop(1, 5, body)

    x = TensorSpec((5, 128, 512), "float32")
    codes = {item.code for item in nki_compiler.compile(kernel, x, target=target).profile().advice}
    assert codes
    for candidate in (each for each in ADVISED if each.code in codes):
        assert not nki_compiler.check(kernel, x, target=target, passes=[("verified", candidate.rewrite)])
