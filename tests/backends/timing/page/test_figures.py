"""The page says what each figure means, and links it to what it describes."""

import re

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import events, profile
from playwright.sync_api import expect
from profile_page import TILE, long_loop, middle, one_size, point, press, scale, small, track_name, view
from support import line_of
from tensor_parallel_matmul import tensor_parallel_matmul

import nki_compiler
from nki_compiler import TensorSpec


def test_a_folded_band_names_its_loop_and_its_trips(show, looped):
    page, folded = show(looped), 1000 - len(events(looped, "tensor_tensor"))
    name = f"{folded} more trips of the loop at profile_page.py:{line_of(long_loop, '# the loop')}"
    page.mouse.move(*point(page, "Vector", looped.time_ns / 2))
    expect(page.locator("#tooltip")).to_contain_text(name)
    page.mouse.click(*point(page, "Vector", looped.time_ns / 2))
    expect(page.locator("#details")).to_contain_text(name)
    expect(page.locator("#source .chosen")).to_contain_text("# the loop")


def test_tiles_are_live_in_the_folded_trips_that_read_them(show, looped):
    page = show(looped)
    page.get_by_label("Fold further trips").uncheck()
    page.mouse.move(*point(page, "live", 0.9 * looped.time_ns))
    expect(page.locator("#tooltip")).to_contain_text("4 KiB live across trips")


def grouped(x):
    narrow = nl.load(x[:, :64])
    blocks = [nl.load(x[:, :256]) for _ in range(3)]  # the blocks
    wide = nl.load(x)
    for block in blocks:
        nisa.tensor_tensor(block, block, wide[:, :256], nl.add)
    nisa.tensor_tensor(narrow, narrow, blocks[-1][:, :64], nl.add)
    late = nl.copy(narrow[:, :8])
    scale(late)


def test_tiles_are_ranked_by_size_and_lead_to_the_timeline(show):
    timed = profile(grouped, TILE)
    page = show(timed)
    rows = page.locator("#peak-memory .tile")
    expect(rows.locator("code")).to_have_text(["blocks", "wide", "narrow", "late"])
    expect(rows.locator("b")).to_have_text(["3 KiB", "2 KiB", "256 B", "32 B"])
    expect(rows.first).to_contain_text("3 tiles of 1 KiB, 3 KiB at the peak")
    rows.first.click()
    expect(page.locator("#source .chosen")).to_contain_text("# the blocks")
    press(page, *"wwwwww")
    page.get_by_text("1 more").click()
    expect(rows.last).to_contain_text("none at the peak")
    rows.last.click()
    expect(page.locator("#details b")).to_have_text("late f32[128, 8]")
    assert view(page)[0] < events(timed, "tensor_copy")[0].start_ns < view(page)[1]

    peak_ns = events(timed, "dma_copy")[-1].start_ns  # every tile but the last is live once the last load starts
    link = page.locator("#peak-memory .meter .link")
    assert float(link.inner_text().split()[1]) == pytest.approx(peak_ns / 1000, abs=0.01)
    link.click()
    expect(page.locator("#details")).to_contain_text("5.25 KiB of")
    assert view(page)[0] < peak_ns < view(page)[1]


@one_size
def test_tiles_that_take_turns_at_an_address_are_all_counted(show):
    def kernel(x):
        tile = nl.load(x)
        for _ in range(20):
            total = nl.matmul(tile[:, :128], tile, transpose_x=True)
            nisa.tensor_copy(tile, total)

    expect(show(profile(kernel, TILE)).locator(".tile", has_text="total")).to_contain_text("20 tiles of 2 KiB")


def nested(x):
    tile = nl.load(x)
    for _ in range(2):
        scale(tile)
    for _ in range(6):
        scale(tile)
    nisa.memset(nl.copy(scale(tile) or tile), 0.0)  # with a call


@pytest.mark.parametrize(
    ("source", "own", "rest"),
    [("in the helper", "own instructions in this call", "other calls"), ("with a call", "own", "the functions")],
)
def test_a_line_explains_a_share_that_differs_from_the_summary(show, source, own, rest):
    page = show(profile(nested, TILE))
    line = page.locator("#critical-lines .line", has_text=source).first
    line.click()
    found = re.search(rf"\(([\d.]+)%: ([\d.]+)% in its {own}.*, ([\d.]+)% in {rest}", page.inner_text("#details"))
    whole, here, elsewhere = map(float, found.groups())
    assert here == pytest.approx(float(line.locator("b").inner_text().removesuffix("%")), abs=0.5)
    assert here + elsewhere == pytest.approx(whole, abs=1)


@one_size
def test_a_line_with_a_lambda_is_listed_once_with_its_whole_share(show, looped):
    page = show(looped)
    line = page.locator("#critical-lines .line", has_text="# the loop")
    expect(line).to_have_count(1)
    line.click()
    expect(page.locator("#details")).to_contain_text(f"on the critical path ({line.locator('b').inner_text()})")


def test_a_wait_names_and_links_the_instruction_that_ended_it(show, timed):
    page = show(timed)
    page.mouse.click(*point(page, "Scalar", middle(events(timed, "activation")[0])))
    name = f"nc_matmul at profile_page.py:{line_of(small, '# the product')}"
    expect(page.locator("#details")).to_contain_text(f"waited for Tensor: {name}")
    page.get_by_role("button", name=name).click()
    expect(page.locator("#details b")).to_have_text("nc_matmul on Tensor")


@one_size
def test_the_roofline_calls_traffic_traffic(show, timed):
    expect(show(timed).locator("#roofline")).to_contain_text("to move 256 KiB of traffic")


def test_the_range_the_collectives_and_what_was_tried_are_shown(show):
    specs = TensorSpec((1024, 2048), "bfloat16"), TensorSpec((1024, 1024), "bfloat16")
    timed = nki_compiler.compile(tensor_parallel_matmul, *specs).profile()
    page = show(timed)
    shown = [float(time) * 1000 for time in re.findall(r"([\d.]+) µs", page.inner_text(".range"))]
    assert shown == pytest.approx(timed.range_ns, rel=0.01)
    expect(page.locator("header")).to_contain_text("rank 0 of 4")
    assert timed.tried
    expect(page.locator(".attempt")).to_contain_text([attempt.change for attempt in timed.tried])
    expect(track_name(page, "Collectives")).to_be_visible()
    collective = next(event for event in timed.timeline.events if event.engine == "collectives")
    page.mouse.click(*point(page, "Collectives", middle(collective)))
    expect(page.locator("#details b")).to_have_text("all_reduce on Collectives")
