"""One browser, and one page for each window size, which all tests of the package share."""

import os
import shutil
from functools import cache

import pytest
from calibration.common import profile
from flash_attention import flash_attention
from playwright.sync_api import sync_playwright
from profile_page import TILE, long_loop, small, wait_until_ready

import nki_compiler
from nki_compiler import TensorSpec
from nki_compiler.backends.timing.html import html_page

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SIZES = {"1400x900": {"width": 1400, "height": 900}, "1024x700": {"width": 1024, "height": 700}}


@pytest.fixture(scope="package")
def pages():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the page is tested in Chromium, which is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[*OFFLINE, "--disable-gpu", "--no-first-run"]
        )
        yield {name: browser.new_page(viewport=size) for name, size in SIZES.items()}


@pytest.fixture(scope="package")
def html_of():
    return cache(html_page)


@pytest.fixture(params=SIZES)
def show(request, pages, html_of, tmp_path):
    """Opens a profile's page, which must log no error and ask for nothing but the test's own files."""
    page, faults, requests = pages[request.param], [], []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda asked: requests.append(asked.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    path = tmp_path / "profile.html"

    def open_page(timed):
        path.write_text(html_of(timed), encoding="utf-8")
        page.goto(path.as_uri())
        return wait_until_ready(page)

    yield open_page
    page.evaluate("localStorage.clear()")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []
    assert all(url.startswith(tmp_path.as_uri()) for url in requests)


@pytest.fixture(scope="package")
def timed():
    return profile(small, TILE)


@pytest.fixture(scope="package")
def looped():
    return profile(long_loop, TILE)


@pytest.fixture(scope="package")
def attention():
    """Flash attention on two cores, each with one tile of queries and two blocks of keys."""
    specs = [TensorSpec(shape, "float32") for shape in [(128, 256), (128, 1024), (1024, 128)]]
    timed = nki_compiler.compile(flash_attention, *specs, lnc=2).profile()
    timed.advisor = tuple
    return timed
