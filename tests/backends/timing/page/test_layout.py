"""No text is cut off or overlaps, and the keyboard can do what the mouse can."""

from itertools import pairwise

import pytest
from calibration.common import events
from playwright.sync_api import expect
from profile_page import one_size, press, track_name, view

CLIPPED = """() => [...document.querySelectorAll("html, aside, aside *, .toolbar, #range, #details, .track, .track *")]
    .filter(box => !box.closest("svg") && box.clientWidth)
    .filter(box => box.scrollWidth > box.clientWidth + 1
        || !box.matches("aside") && box.scrollHeight > box.clientHeight + 2)
    .map(box => box.textContent.slice(0, 80))"""
NAME_EDGES = "names => names.map(name => name.getBoundingClientRect()).map(box => [box.top, box.bottom])"


def test_nothing_is_cut_off_or_overlaps(show, attention):
    page = show(attention)
    press(page, *"]" * 12)
    expect(page.locator("#details")).to_contain_text("critical path")
    assert page.get_by_label("Filter the listing").bounding_box()["width"] > 150
    for enlarged in None, track_name(page, "SBUF").first, track_name(page, "DMA").last:
        if enlarged:
            enlarged.click()
            expect(enlarged).to_be_in_viewport(ratio=0.95)
        assert page.evaluate(CLIPPED) == []
        edges = page.locator(".track > span, .core").evaluate_all(NAME_EDGES)
        assert all(above[1] <= below[0] for above, below in pairwise(edges))


def test_a_pane_can_take_the_whole_width(show, attention):
    page = show(attention)
    page.get_by_label("Widen the listing").check()
    assert page.locator("#listing").bounding_box()["width"] == page.locator("#timeline").bounding_box()["width"]
    page.locator("#listing .rows .row").nth(2).click()
    page.get_by_label("Widen the listing").uncheck()
    expect(page.locator("#source .chosen")).to_be_in_viewport()


def test_the_keys_select_tiles_and_enlarge_tracks(show, timed):
    page = show(timed)
    title = page.locator("#details b")
    press(page, "ArrowUp")
    expect(page.locator("#details")).to_contain_text("a partition at PSUM")
    press(page, "ArrowUp", ",")
    expect(title).to_contain_text("tile f32[128, 512]")
    press(page, ".")
    expect(title).to_contain_text("result f32[128, 512]")
    press(page, "e")
    expect(track_name(page, "SBUF")).to_have_attribute("aria-pressed", "true")
    press(page, "ArrowUp")
    expect(title).to_have_text("dma_copy on DMA")
    page.locator("canvas").focus()
    press(page, "Tab", "Tab", "Enter")
    expect(page.locator("[aria-pressed=true]")).to_contain_text("Tensor")
    height = page.locator("#timeline").bounding_box()["height"]
    press(page, "t")
    assert page.locator("#timeline").bounding_box()["height"] > height + 100


def test_the_keys_measure_a_span_and_follow_a_link(show, timed):
    page, (product,), (power,) = show(timed), events(timed, "nc_matmul"), events(timed, "activation")
    press(page, "]", "]", "m", "]", "m")
    assert view(page) == pytest.approx([product.start_ns, power.end_ns], abs=1)
    page.locator("#details").focus()
    press(page, "Tab", "Enter")
    expect(page.locator("#details b")).to_contain_text("nc_matmul")
    expect(page.locator("#details")).to_be_focused()
    press(page, "?", "Escape")
    expect(page.locator("#keys")).to_be_hidden()
    expect(page.locator("#details b")).to_contain_text("nc_matmul")


@one_size
def test_the_keys_select_a_folded_band(show, looped):
    page = show(looped)
    press(page, "l")
    expect(page.locator("#details b")).to_contain_text("more trips of the loop")
