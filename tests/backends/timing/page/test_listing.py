"""The listing's menu of streams and its filters, on flash attention with two cores."""

import inspect

import flash_attention
import pytest
from playwright.sync_api import expect
from profile_page import press, source_row

SOURCE = inspect.getsource(flash_attention).splitlines()


def line_with(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def test_a_stream_of_the_second_core_can_be_chosen_for_a_line(show, attention):
    page = show(attention)
    source_row(page, line_with("keys = [")).click()
    page.get_by_label("This line").check()
    transfers = page.locator("#listing .mnemonic", has_text="DMA")
    expect(transfers).to_have_count(4)
    expect(page.locator("#listing .stream, #listing .title")).to_contain_text(["Core 0, GpSimd", "Core 1, GpSimd"])
    menu = page.get_by_label("Stream")
    title = menu.locator("option", has_text="Core 1, GpSimd").inner_text()
    menu.select_option(title)
    expect(transfers).to_have_count(2)
    transfers.first.click()
    expect(page.locator("#details b")).to_contain_text("core 1")
    expect(menu).to_have_value(title)
    menu.select_option(index=1)
    expect(page.get_by_text("No instruction passes the filters")).to_be_visible()


def test_every_stream_can_be_chosen_and_a_selection_opens_its_own(show, attention):
    page = show(attention)
    menu = page.get_by_label("Stream")
    for title in menu.locator("option").all_inner_texts()[1:]:
        menu.select_option(title)
        expect(page.locator("#listing .stream")).to_have_text(title)
        expect(menu).to_have_value(title)
    page.locator("canvas").focus()
    press(page, "ArrowDown")
    expect(page.locator("#listing .stream")).to_contain_text("Core 0, Tensor")
    expect(page.locator("#listing .chosen").first).to_be_visible()


@pytest.mark.parametrize("text", ["MATMUL dst=scores", f"flash_attention.py:{line_with('activation_reduce(')}"])
def test_the_filter_finds_the_text_that_is_on_screen(show, attention, text):
    page = show(attention)
    page.get_by_label("Filter the listing").fill(text)
    rows = page.locator("#listing .rows .row:not(.title)")
    expect(rows.first).to_contain_text(text.split()[-1], ignore_case=True)
    assert int(page.inner_text("#listing .count").split()[0]) >= 2 * 2  # two blocks of keys on each core
    page.get_by_label("Filter the listing").fill(whole := rows.first.inner_text().replace("\n", " "))
    expect(rows.first).to_contain_text(whole.split()[-1])
