"""The panes of the page, and how a selection in one leads to the others."""

import inspect
import linecache

import nki
import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import events, hbm, load, profile, sbuf
from playwright.sync_api import expect
from profile_page import TILE, colour, middle, one_size, point, scale, small, source_row, track_name, view
from support import line_of

import nki_compiler


@one_size
def test_the_summary_has_the_time_the_bound_and_the_roofline(show, timed):
    page = show(timed)
    assert float(page.inner_text(".time").removesuffix(" µs")) == pytest.approx(timed.time_ns / 1000, rel=0.001)
    expect(page.locator("aside")).to_contain_text(f"Bound by {timed.bound}")
    expect(page.locator("#roofline svg circle")).to_be_visible()
    assert view(page) == pytest.approx([0, timed.time_ns])


def test_an_instruction_is_drawn_at_its_time_and_leads_to_its_source_and_listing(show, timed):
    page, (product,) = show(timed), events(timed, "nc_matmul")
    x, y = point(page, "Tensor", middle(product))
    assert colour(page, x, y - 10) != colour(page, *point(page, "Tensor", product.start_ns - 300))
    page.mouse.move(x, y)
    expect(page.locator("#tooltip")).to_contain_text("# the product")
    page.mouse.click(x, y)
    expect(page.locator("#details")).to_contain_text("waited for DMA loads")
    expect(page.locator("#source .chosen")).to_contain_text("# the product")
    expect(page.locator("#listing .chosen .mnemonic")).to_have_text(["LDWEIGHTS", "MATMUL"])


def test_a_line_leads_to_the_instructions_of_the_helpers_that_it_calls(show, timed):
    page = show(timed)
    page.mouse.click(*(product := point(page, "Tensor", middle(events(timed, "nc_matmul")[0]))))
    before = colour(page, product[0], product[1] - 10)
    source_row(page, line_of(small, "# the call")).click()
    assert colour(page, product[0], product[1] - 10) != before
    expect(page.locator("#details")).to_contain_text("runs 3 instructions")
    page.get_by_label("This line").check()
    expect(page.locator("#listing .mnemonic")).to_have_text(["TENSOR_SCALAR"] * 3)
    critical = sum(
        line.time_ns
        for line in timed.lines
        if line.site[:2] == (inspect.getfile(scale), line_of(scale, "# in the helper"))
    )
    shown = page.inner_text("#source .chosen .share")
    assert float(shown.removesuffix("%")) == pytest.approx(100 * critical / timed.time_ns, abs=0.5)


def test_a_line_of_the_listing_brings_its_instruction_into_view(show, timed):
    page, last = show(timed), events(timed, "tensor_scalar")[-1]
    for key in "wwww":
        page.keyboard.press(key)
    assert view(page)[1] < last.start_ns
    page.get_by_label("Filter the listing").fill("tensor_scalar")
    page.locator("#listing .rows .row").last.click()
    assert view(page)[0] < last.start_ns < view(page)[1]
    expect(page.locator("#source .chosen")).to_contain_text("# in the helper")


def test_a_tile_leads_to_the_line_that_makes_it(show, timed):
    page = show(timed)
    page.mouse.click(*point(page, "PSUM", middle(events(timed, "nc_matmul")[0])))
    expect(page.locator("#details")).to_contain_text("2 KiB a partition at PSUM")
    page.locator("#details .link", has_text="profile_page.py").click()
    expect(page.locator("#source .chosen")).to_contain_text("psum(128, 512)")


def test_a_track_grows_when_its_name_is_clicked(show, timed):
    page = show(timed)
    name = track_name(page, "PSUM")
    before = name.bounding_box()["height"]
    name.click()
    assert name.bounding_box()["height"] > 2 * before


def test_the_wheel_the_mouse_and_the_keys_move_the_view(show, timed):
    page, pivot = show(timed), 0.75 * timed.time_ns
    x, y = point(page, "Vector", pivot)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -300)
    expect(page.locator("#range")).to_contain_text("from")
    start, end = view(page)
    assert end - start < timed.time_ns / 2
    assert point(page, "Vector", pivot)[0] == pytest.approx(x, abs=3)
    page.mouse.down()
    page.mouse.move(x + 100, y, steps=3)
    page.mouse.up()
    assert point(page, "Vector", pivot)[0] == pytest.approx(x + 100, abs=3)
    page.keyboard.press("ArrowLeft")
    assert point(page, "Vector", pivot)[0] > x + 150
    page.keyboard.press("0")
    page.keyboard.down("Shift")
    page.mouse.move(*point(page, "Vector", 2000))
    page.mouse.down()
    page.mouse.move(*point(page, "Vector", 5000), steps=3)
    page.mouse.up()
    assert view(page) == pytest.approx([2000, 5000], abs=50)


@one_size
def test_the_keys_follow_the_critical_path(show, timed):
    page = show(timed)
    for kind in ("dma_copy", "nc_matmul", "activation", "tensor_scalar"):
        page.keyboard.press("]")
        expect(page.locator("#details b")).to_contain_text(kind)


@one_size
def test_the_timeline_follows_the_theme(show, timed):
    page = show(timed)
    gutter = (point(page, "Tensor", 0)[0] - 60, point(page, "Tensor", 0)[1] - 12)
    assert min(colour(page, *gutter)[:3]) > 200
    page.get_by_role("button", name="Theme").click()
    assert max(colour(page, *gutter)[:3]) < 60


@one_size
def test_advice_leads_to_its_lines(show):
    def strips(x):
        for column in range(0, 512, 8):
            nl.load(x[:, column : column + 8])  # a strip

    page = show(profile(strips, TILE))
    expect(page.locator(".advice", has_text="static descriptors")).to_contain_text("these 64 DMAs")
    page.locator(".advice .link").first.click()
    expect(page.locator("#source .chosen")).to_contain_text("# a strip")


@one_size
def test_the_trips_that_are_left_out_are_folded(show):
    def kernel(x):
        tile = load(x)
        nl.fori_loop(0, 100_000, lambda trip: scale(tile))

    timed = profile(kernel, TILE, lnc=2)
    page, first = show(timed), events(timed, "tensor_scalar")[0]
    page.mouse.click(*point(page, "Vector", middle(first)))
    expect(page.locator("#details")).to_contain_text("100,000 runs")
    folded = point(page, "Vector", first.start_ns)[0] - point(page, "Vector", 0)[0]
    page.get_by_label("Fold further trips").uncheck()
    assert point(page, "Vector", first.start_ns)[0] - point(page, "Vector", 0)[0] < 1 < folded / 100
    assert view(page) == pytest.approx([0, timed.time_ns])


@one_size
def test_a_long_kernel_takes_few_bytes_and_few_elements(show, html_of):
    def kernel(x):
        tile = load(x)
        for _ in range(5000):
            nisa.tensor_copy(sbuf(128, 8), tile[:, :8])
        nisa.memset(tile, 0.0, engine=nisa.engine.vector)  # the last

    timed = profile(kernel, TILE)
    timed.advisor = tuple
    assert len(html_of(timed)) < 100_000 + 20 * 5000
    page = show(timed)
    page.get_by_label("Stream").select_option("Vector (DVE)")
    assert page.locator("*").count() < 1000
    page.locator("#listing .rows").evaluate("box => box.scrollTop = box.scrollHeight")
    page.locator("#listing .row", has_text="MEMSET").click()
    expect(page.locator("#source .chosen")).to_contain_text("# the last")
    assert view(page)[1] - view(page)[0] <= timed.time_ns
    assert view(page)[0] < events(timed, "memset")[0].start_ns < view(page)[1]


@one_size
def test_a_kernel_without_instructions_has_a_page(show):
    expect(show(profile(lambda x: hbm(1, 1), TILE)).locator("aside")).to_contain_text("latency 100%")


@one_size
def test_the_text_of_users_stays_text(show, monkeypatch):
    text = "</script><!--<script><img src=x><b id=made>$title &amp; é"
    file = "<b id=made>'\"&.py"
    source = (
        "def kernel(x):\n"
        f"    nl.profiler_region_open({text!r})\n"
        f"    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf, name={'tile ' + text!r})\n"
        f"    nisa.dma_copy(tile, x, name={text!r})\n"
        "    nl.profiler_region_close()\n"
        "    return nl.ndarray((1, 1), dtype=x.dtype, buffer=nl.shared_hbm)\n"
    )
    monkeypatch.setitem(linecache.cache, file, (len(source), None, source.splitlines(True), file))
    names = {"nl": nl, "nisa": nisa}
    exec(compile(source, file, "exec"), names)
    names["kernel"].__name__ = text
    timed = nki_compiler.compile(nki.jit(names["kernel"]), TILE).profile()
    page = show(timed)
    assert page.title().startswith(text)
    page.mouse.click(*point(page, "GpSimd", middle(events(timed, "dma_copy")[0])))
    page.mouse.move(*point(page, "SBUF", middle(events(timed, "dma_copy")[0])))
    panes = "#source .chosen", "#listing .chosen", "#details", "#tooltip"
    for part in ("h1", "#regions", "#critical-lines", "#peak-memory", *panes):
        expect(page.locator(part)).to_contain_text(text)
    expect(page.get_by_label("File")).to_have_text(file)
    page.locator("#peak-memory .tile").click()
    expect(page.locator("#details")).to_contain_text(f"tile {text}")
    assert page.locator("#made, img").count() == 0


@one_size
def test_source_that_cannot_be_read_still_has_times_by_line(show):
    ir = nki_compiler.compile(nki.jit(lambda x: small(x) or hbm(1, 1)), TILE).ir("trn")
    page = show(nki_compiler.compile_ir(ir.replace("profile_page.py", "gone.py"), "kernel.mlir").profile())
    page.get_by_label("File").select_option("gone.py")
    expect(page.locator("#source .rows .number").first).to_have_text(str(line_of(scale, "# in the helper")))
