"""What the reader has set survives Back, a reload and folding."""

import pytest
from calibration.common import events
from playwright.sync_api import expect
from profile_page import colour, middle, one_size, point, press, track_name, view, wait_until_ready


def picture(page):
    return page.evaluate(
        "async () => { await new Promise(requestAnimationFrame); return profile.timeline.canvas.toDataURL(); }"
    )


def is_dark(page):
    x, y = point(page, "Vector", view(page)[0])
    return max(colour(page, x - 5, y)[:3]) < 60


@pytest.mark.parametrize("way", ["back", "reload"])
def test_the_page_comes_back_as_it_was_left(show, looped, tmp_path, way):
    page = show(looped)
    page.get_by_label("Fold further trips").uncheck()
    page.get_by_label("Critical path only").check()
    page.get_by_role("button", name="Theme").click()
    track_name(page, "SBUF").click()
    press(page, *"]]]]w")
    page.get_by_label("Stream").select_option("Vector (DVE)")
    page.get_by_label("Filter the listing").fill("tensor")
    page.locator("aside").evaluate("aside => aside.scrollTop = 120")
    before = view(page), page.inner_text("main"), picture(page)
    if way == "back":
        (tmp_path / "other.html").write_text("<p>Another page</p>")
        page.goto((tmp_path / "other.html").as_uri())
        page.go_back()
    else:
        page.reload()
    wait_until_ready(page)
    expect(page.get_by_label("Fold further trips")).not_to_be_checked()
    expect(page.get_by_label("Critical path only")).to_be_checked()
    assert is_dark(page)
    assert view(page) == pytest.approx(before[0])
    assert picture(page) == before[2]
    assert page.inner_text("main") == before[1]
    assert page.locator("aside").evaluate("aside => aside.scrollTop") == 120


@one_size
def test_another_profile_in_the_same_file_keeps_only_the_settings(show, attention, timed):
    page = show(attention)
    page.get_by_label("Critical path only").check()
    press(page, "ArrowUp", "e", "f")
    show(timed)
    expect(page.get_by_label("Critical path only")).to_be_checked()
    expect(page.locator("#details b, [aria-pressed=true]")).to_have_count(0)
    assert view(page) == pytest.approx([0, timed.time_ns])


def test_folding_keeps_the_zoom(show, looped):
    page = show(looped)
    page.mouse.dblclick(*point(page, "Vector", middle(events(looped, "tensor_tensor")[1])))
    before = view(page)
    assert before[1] - before[0] < looped.time_ns / 100
    for _ in range(2):
        page.get_by_label("Fold further trips").click()
        assert view(page) == pytest.approx(before)


@one_size
def test_the_page_works_in_a_notebook_where_it_has_no_storage(show, timed, tmp_path):
    page = show(timed)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{timed._repr_html_()}", encoding="utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    expect(frame.locator("body")).to_have_attribute("data-state", "ready")
    frame.get_by_role("button", name="Theme").click()
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")
