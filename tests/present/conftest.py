import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def tab():
    """One tab for all of a module's tests, since a new one is slow to open."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page(has_touch=True)


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a page's file. Any error in it, or any request that it makes, fails the test."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda x: x.url.endswith("page.html") or faults.append(x.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(page, width=1280, height=720):
        page.save(tmp_path / "page.html")
        assert (tmp_path / "page.html").stat().st_size < 2_000_000
        tab.set_viewport_size({"width": width, "height": height})
        tab.mouse.move(0, 0)
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    tab.emulate_media(forced_colors="none")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults
