"""Kernels and helpers for the tests that use the HTML profile in a browser."""

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import load, psum

from nki_compiler import TensorSpec

TILE = TensorSpec((128, 512), "float32")
one_size = pytest.mark.parametrize("show", ["1024x700"], indirect=True)
"""Marks a test on which the size of the window has no bearing."""


def scale(tile):
    nisa.tensor_scalar(tile, tile, nl.multiply, 2.0)  # in the helper


def small(x):
    tile, total = load(x), psum(128, 512)
    nisa.nc_matmul(total, tile[:, :128], tile)  # the product
    result = nl.ndarray((128, 512), dtype=nl.float32, buffer=nl.sbuf)  # the result
    nisa.activation(result, nl.exp, total)
    for _ in range(3):
        scale(result)  # the call


def long_loop(x):
    weights = nl.load(x)
    total = nl.zeros((128, 512), nl.float32)
    nl.fori_loop(0, 1000, lambda trip: nisa.tensor_tensor(total, total, weights, nl.add))  # the loop


def wait_until_ready(page):
    assert page.wait_for_selector("body[data-state]", timeout=60_000).get_attribute("data-state") == "ready"
    return page


def view(page):
    """The times at the left and the right of the timeline."""
    return page.evaluate("(({axis}) => [axis.from, axis.to].map(at => axis.timeAt(at)))(profile.timeline)")


def point(page, track, time_ns):
    """Where a time lies in the middle of a track, on the page."""
    return page.evaluate(
        """([name, time]) => {
            const {axis, tracks, canvas} = profile.timeline, corner = canvas.getBoundingClientRect();
            const track = tracks.find(track => track.name === name);
            return [corner.left + axis.x(axis.positionOf(time)), corner.top + track.top + track.height / 2];
        }""",
        [track, time_ns],
    )


def colour(page, x, y):
    return page.evaluate(
        """async ([x, y]) => {
            await new Promise(requestAnimationFrame);
            const {canvas, context} = profile.timeline, corner = canvas.getBoundingClientRect();
            return [...context.getImageData(x - corner.left, y - corner.top, 1, 1).data];
        }""",
        [x, y],
    )


def middle(event):
    return (event.start_ns + event.end_ns) / 2


def source_row(page, line):
    """A line's row in the source pane, scrolled into view."""
    page.evaluate("index => profile.source.rows.reveal(index)", line - 1)
    return page.locator(f"#source .row[data-index='{line - 1}']")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def track_name(page, name):
    """The buttons that name a track, one for each core."""
    return page.locator("button.track", has_text=name)
