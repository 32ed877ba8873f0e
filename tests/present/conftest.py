import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page's file. Any error in it, or any request that it makes, fails the test."""
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 720}, has_touch=True), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("request", lambda x: x.url.endswith("page.html") or faults.append(x.url))

    def open_page(page):
        page.save(tmp_path / "page.html")
        assert (tmp_path / "page.html").stat().st_size < 2_000_000
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    tab.close()
    assert not faults
