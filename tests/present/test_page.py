"""Using the page: by keyboard, mouse and finger, on small screens, and in a notebook."""

import numpy as np
import pytest
from playwright.sync_api import expect

import funcnet as fn
from funcnet.present.terminal import COLOURS, window_round

PROBLEM = fn.random_weights([2, 4, 3]), *fn.spiral(6)


@pytest.fixture(scope="module")
def page():
    return fn.explain(*PROBLEM, steps=3, title=None)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def chosen(tab):
    return tab.inner_text("#choice").split(" =")[0] if tab.is_visible("#choice") else None


def test_the_keyboard_chooses_and_pins_a_cell(opened, page):
    tab = opened(page)
    tab.get_by_role("button", name="Forward").press("Enter")
    press(tab, "Tab", "ArrowDown", "ArrowRight", "ArrowRight")
    assert (chosen(tab), tab.inner_text("#step")) == ("Z1[1, 2]", "Step 1 of 3")
    assert tab.locator("article").first.locator(".source").count() == 6
    press(tab, "Enter", "Tab", "Shift+ArrowRight")
    assert (chosen(tab), tab.inner_text("#step")) == ("Z1[1, 2]", "Step 2 of 3")
    said = float(tab.inner_text("#sum").split()[-1])
    assert float(tab.locator(".chosen").first.inner_text()) == pytest.approx(said, abs=1e-4)
    press(tab, "Escape", "ArrowRight")
    assert (chosen(tab), tab.inner_text("#step")) == (None, "Step 3 of 3")


def test_a_click_pins_a_cell_until_the_next(opened, page):
    tab = opened(page)
    cells = tab.locator(".result td")
    cells.nth(6).click()
    cells.nth(30).hover()
    press(tab, "ArrowRight")
    assert (chosen(tab), tab.inner_text("#step")) == ("Z1[1, 2]", "Step 2 of 3")
    cells.nth(6).click()
    cells.nth(0).hover()
    assert chosen(tab) == "Z1[0, 0]"


def test_a_tap_pins_a_cell_and_a_swipe_keeps_it(opened, page):
    tab = opened(page, 360, 700)
    tab.get_by_role("button", name="Forward").tap()
    before = tab.evaluate("scrollY")
    tab.locator(".result td").nth(6).tap()
    box, finger = tab.locator(".result td").first.bounding_box(), tab.context.new_cdp_session(tab)
    for kind, up in [("touchStart", 0), ("touchMove", 50), ("touchMove", 150), ("touchEnd", 150)]:
        touches = [{"x": box["x"] + 9, "y": box["y"] + 9 - up}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    assert tab.evaluate("scrollY") > before and chosen(tab) == "Z1[1, 2]"
    tab.click("#unpin")
    assert not tab.is_visible("#unpin")


def test_after_going_back_the_slider_agrees_with_the_arrays(opened, page):
    tab = opened(page)
    tab.fill("#slider", "2")
    tab.goto("about:blank")
    tab.go_back()
    assert tab.inner_text("#step") == f"Step {int(tab.input_value('#slider')) + 1} of 3"


def test_the_regions_and_an_array_fit_the_screen_at_150_percent(opened, page):
    tab = opened(page, 853, 480)
    expect(tab.locator("#regions canvas")).to_be_in_viewport(ratio=1)
    tab.get_by_role("button", name="Forward").click()
    expect(tab.locator(".result table").first).to_be_in_viewport(ratio=1)


def test_on_a_phone_nothing_covers_the_regions_and_hebrew_keeps_its_order(opened):
    tab = opened(
        fn.explain(*PROBLEM, title="שתי שכבות! " * 45, steps=1, learning_rate=50), 360, 640
    )
    expect(tab.locator("#regions canvas")).to_be_in_viewport(ratio=1)
    assert tab.is_visible("#warning")
    for above in map(tab.locator, ["h1", "#warning"]):
        box = above.bounding_box()
        assert box["y"] + box["height"] <= tab.locator("#regions canvas").bounding_box()["y"]
    expect(tab.locator("h1")).to_have_css("direction", "rtl")


def test_view_buttons_mark_the_view_and_leave_a_notebook_still(opened, page):
    tab = opened(page)
    tab.goto("about:blank")
    tab.set_content(
        f"<p style='height:200px'></p>{page._repr_html_()}<p style='height:2000px'></p>"
    )
    inside = tab.frame_locator("iframe")
    expect(inside.locator("[aria-current]")).to_have_text("Network")
    for view in "Check", "Backward":
        inside.get_by_role("button", name=view).click()
        expect(inside.locator("[aria-current]")).to_have_text(view)
        expect(inside.get_by_role("heading", name=view)).to_be_in_viewport()
        assert tab.evaluate("scrollY") == 0


def test_tabbing_along_the_header_leaves_the_view_in_place(opened, page):
    tab = opened(page)
    tab.get_by_role("button", name="Check").click()
    before = tab.evaluate("scrollY")
    tab.focus("#play")
    press(tab, "Tab", "End", "Shift+Tab")
    assert (tab.inner_text("#step"), tab.evaluate("scrollY")) == ("Step 3 of 3", before)


def test_after_enter_on_a_view_tab_goes_to_its_first_table(opened, page):
    tab = opened(page)
    for view, first in {"Check": "N1", "Backward": "D2", "Step": "V1"}.items():
        tab.get_by_role("button", name=view).press("Enter")
        press(tab, "Tab")
        assert chosen(tab) == f"{first}[0, 0]"


def test_cells_light_in_forced_colours(opened, page):
    tab = opened(page)
    tab.emulate_media(forced_colors="active")
    tab.locator(".result td").nth(6).hover()
    colour = "x => getComputedStyle(x).backgroundColor"
    for kinds in ("td", ".source", ".chosen"), ("#play", "[aria-current]"):
        assert len({tab.eval_on_selector(kind, colour) for kind in kinds}) == len(kinds)


def test_at_320_px_every_control_and_picture_is_whole(opened, page):
    tab = opened(page, 320, 640)
    parts = "header button, #slider, #network canvas"
    edges = tab.eval_on_selector_all(parts, "all => all.map(x => x.getBoundingClientRect().right)")
    assert len(edges) == 17 and max(edges) <= 320
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320


def test_it_opens_on_the_network_under_the_usual_title(opened, page):
    tab = opened(page)
    assert tab.title() == tab.inner_text("h1") == "Backpropagation, step by step"
    expect(tab.locator("[aria-current]")).to_have_text("Network")
    for part in "#regions canvas", "#diagram", "#curve":
        expect(tab.locator(part)).to_be_in_viewport(ratio=1)
    assert tab.locator("#regions canvas").bounding_box()["width"] > 440


def pixels(canvas):
    """Each pixel's red, green, blue and opacity, at up to 16 even steps down and across."""
    read = """c => {
        const at = [...Array(16).keys()].map(k => Math.floor((k + 0.5) * c.width / 16));
        const pen = c.getContext("2d");
        return at.flatMap(y => at.map(x => [...pen.getImageData(x, y, 1, 1).data]));
    }"""
    return np.array(canvas.evaluate(read), float)


def test_the_pictures_and_lines_are_those_of_the_weights_at_that_step(opened, page):
    tab, (weights, x, y) = opened(page), PROBLEM
    press(tab, "ArrowRight")
    weights = fn.backprop_step(weights, x, y).new_weights
    grid = window_round(x).grid(16, 16)
    hidden = np.tanh(grid @ weights[0][:-1] + weights[0][-1])
    for n, wanted in enumerate(hidden.T):
        red, _, blue, opacity = pixels(tab.get_by_label(f"H[:, {n}]")).T
        assert np.corrcoef(np.sign(red - blue) * opacity, wanted)[0, 1] > 0.999
    palette = [list(bytes.fromhex(colour[1:])) for colour in COLOURS[:3]]
    found = abs(pixels(tab.locator("#regions canvas"))[:, None, :3] - palette).sum(2).argmin(1)
    assert np.mean(found == (hidden @ weights[1][:-1] + weights[1][-1]).argmax(1)) > 0.95
    look = "all => all.map(x => [x.getAttribute('stroke'), +x.getAttribute('stroke-width')])"
    colours, widths = zip(*tab.eval_on_selector_all("#diagram svg > *", look), strict=True)
    flat = np.concatenate(weights, axis=None)
    assert np.corrcoef(widths, abs(flat))[0, 1] > 0.99
    assert all(
        (c == COLOURS[0]) == (w < 0) for c, w in zip(colours, flat, strict=True) if abs(w) > 0.02
    )


def test_the_keyboard_chooses_a_neuron_and_plays_the_training(opened, page):
    tab = opened(page)
    tab.get_by_role("button", name="Network").press("Enter")
    press(tab, "Tab", "Tab", "ArrowDown")
    expect(tab.get_by_label("H[:, 1]")).to_be_focused()
    assert tab.locator("#diagram svg > :not(.apart)").count() == 2 + 1 + 3
    tab.press("#play", "Space")
    tab.wait_for_selector("#step:has-text('Step 3 of 3')")
    expect(tab.locator("#play")).to_have_text("Play")
    press(tab, "Enter")
    assert tab.inner_text("#play") == "Pause"
    press(tab, "ArrowLeft")
    assert (tab.inner_text("#play"), tab.inner_text("#step")) == ("Play", "Step 1 of 3")


def test_a_wide_regression_shows_some_neurons_and_its_output(opened):
    options = {"activations": (fn.relu, fn.identity), "loss": fn.mean_squared_error, "steps": 1}
    tab = opened(fn.explain(fn.random_weights([2, 40, 1]), PROBLEM[1], range(6), **options))
    assert "32 of 40" in tab.inner_text("#layers")
    assert tab.locator("#diagram canvas").count() == 2 + 32 + 1
    assert tab.inner_text("#regions figcaption") == "Orange: P[:, 0] > 2.5"
