"""The page, in a real browser."""

import html
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import funcnet as fn

X, Y = fn.spiral(6)
W = fn.random_weights([2, 4, 3])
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
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 720}), []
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


def cells(tab, name):
    return tab.locator(f'.result table[aria-label="{name}"] td')


def assert_shows(tab, name, array):
    shown = list(map(float, cells(tab, name).all_inner_texts()))
    np.testing.assert_allclose(shown, np.ravel(array), atol=5.1e-5)


def test_every_array_is_that_of_backprop_step_at_each_step(opened):
    tab, weights = opened(fn.explain(W, X, Y, steps=3)), W
    for number in (1, 2, 3):
        step = fn.backprop_step(weights, X, Y)
        assert tab.inner_text("#step") == f"Step {number} of 3"
        arrays = step.scores + step.outputs + step.deltas + step.gradients * 2 + step.new_weights
        names = ["Z1", "Z2", "H", "P", "D1", "D2", "G1", "G2", "N1", "N2", "V1", "V2"]
        for name, array in zip(names, arrays, strict=True):
            assert_shows(tab, name, array)
        tab.keyboard.press("ArrowRight")
        weights = step.new_weights
    tab.fill("#slider", "0")
    assert_shows(tab, "loss", fn.backprop_step(W, X, Y).loss)
    assert "D1 = (D2 @ W2[:-1].T) * (1 - H * H)" in tab.locator("h3").all_inner_texts()
    assert float(tab.inner_text("#verdict").split()[2].strip(",")) < 1e-8


LIT = """cells => cells.map(td => [td.closest("table").ariaLabel, td.parentNode.rowIndex,
    td.cellIndex].join(" "))"""


@pytest.mark.parametrize(
    ("hidden", "name", "sources"),
    [
        (fn.tanh, "Z1", {"ones(X)": ([1], range(3)), "W1": (range(3), [2])}),
        (fn.tanh, "H", {"Z1": ([1], [2])}),
        (fn.tanh, "P", {"Z2": ([1], range(3))}),
        (fn.tanh, "G1", {"ones(X)": (range(6), [1]), "D1": (range(6), [2])}),
        (fn.tanh, "D1", {"D2": ([1], range(3)), "W2": ([2], range(3)), "H": ([1], [2])}),
        (
            np.cumsum,
            "D1",
            {"D2": ([1], range(3)), "W2": (range(4), range(3)), "Z1": ([1], range(4))},
        ),
    ],
)
def test_pointing_at_a_cell_lights_what_it_came_from(opened, hidden, name, sources):
    tab = opened(fn.explain(W, X, Y, steps=1, activations=(hidden, fn.softmax)))
    tab.locator(f'.result table[aria-label="{name}"] tr').nth(1).locator("td").nth(2).hover()
    wanted = {
        f"{x} {i} {j}" for x, (rows, columns) in sources.items() for i in rows for j in columns
    }
    assert set(tab.eval_on_selector_all(".source", LIT)) == wanted


def test_a_step_that_raises_the_loss_is_called_out(opened):
    assert not opened(fn.explain(W, X, Y, steps=1)).is_visible("#warning")
    assert "raised the loss" in opened(fn.explain(W, X, Y, learning_rate=50)).inner_text("#warning")


def test_training_that_blows_up_ends_the_page(opened):
    options = {"activations": [fn.identity] * 2, "loss": fn.mean_squared_error, "learning_rate": 9}
    tab = opened(fn.explain(fn.random_weights([2, 4, 1]), X, Y, **options))
    tab.focus("#slider")
    tab.keyboard.press("End")
    assert "training ends" in tab.inner_text("#warning")


def test_a_large_deep_network_shows_corners_and_fits_a_phone(opened):
    rng = np.random.default_rng(0)
    x, y, layers = rng.normal(size=(200, 50)), rng.integers(12, size=200), [fn.gelu] * 5
    weights = fn.random_weights([50, *[40] * 5, 12])
    tab = opened(fn.explain(weights, x, y, activations=[*layers, fn.softmax], steps=40))
    assert "200 \N{MULTIPLICATION SIGN} 40, top left corner" in tab.inner_text(".result")
    assert not tab.is_visible("#plane")
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_titles_and_names_stay_text_also_in_a_notebook(opened):
    def activation(z):
        return z

    title = activation.__name__ = '</title></script><img src=x onerror="boom()"> $data & é'
    page = fn.explain(W, X, Y, title=title, steps=1, activations=(activation, fn.softmax))
    tab = opened(page)
    assert tab.inner_text("h1") == tab.title() == title
    assert f"H = {title}(Z1)" in tab.locator("h3").all_inner_texts()
    assert html.escape(page.html) in page._repr_html_()
    tab.goto("about:blank")
    tab.set_content(page._repr_html_())
    assert tab.frame_locator("iframe").locator("#step").inner_text() == "Step 1 of 1"
