"""Using the page: by keyboard, mouse and finger, on small screens, and in a notebook."""

import pytest
from playwright.sync_api import expect

import funcnet as fn

PROBLEM = fn.random_weights([2, 4, 3]), *fn.spiral(6)


@pytest.fixture(scope="module")
def page():
    return fn.explain(*PROBLEM, steps=3)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def chosen(tab):
    return tab.inner_text("#choice").split(" =")[0] if tab.is_visible("#choice") else None


def test_the_keyboard_chooses_and_pins_a_cell(opened, page):
    tab = opened(page)
    tab.focus("#slider")
    press(tab, "Tab", "ArrowDown", "ArrowRight", "ArrowRight")
    assert (chosen(tab), tab.inner_text("#step")) == ("Z1[1, 2]", "Step 1 of 3")
    assert tab.locator("article").first.locator(".source").count() == 6
    press(tab, "Enter", "Tab", "Shift+ArrowRight")
    assert (chosen(tab), tab.inner_text("#step")) == ("Z1[1, 2]", "Step 2 of 3")
    assert tab.locator(".chosen").first.inner_text() in tab.inner_text("#choice")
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
    tab = opened(page)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.locator(".result td").nth(6).tap()
    box, finger = tab.locator(".result td").first.bounding_box(), tab.context.new_cdp_session(tab)
    for kind, up in [("touchStart", 0), ("touchMove", 50), ("touchMove", 150), ("touchEnd", 150)]:
        touches = [{"x": box["x"] + 9, "y": box["y"] + 9 - up}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    assert tab.evaluate("scrollY") > 0 and chosen(tab) == "Z1[1, 2]"
    tab.click("#unpin")
    assert not tab.is_visible("#unpin")


def test_after_going_back_the_slider_agrees_with_the_arrays(opened, page):
    tab = opened(page)
    tab.fill("#slider", "2")
    tab.goto("about:blank")
    tab.go_back()
    assert tab.inner_text("#step") == f"Step {int(tab.input_value('#slider')) + 1} of 3"


def test_an_array_stays_on_the_first_screen_at_150_percent(opened, page):
    tab = opened(page)
    tab.set_viewport_size({"width": 853, "height": 480})
    expect(tab.locator(".result table").first).to_be_in_viewport(ratio=1)


def test_on_a_phone_nothing_covers_the_curve_and_hebrew_keeps_its_order(opened):
    tab = opened(fn.explain(*PROBLEM, title="שתי שכבות! " * 45, steps=1, learning_rate=50))
    tab.set_viewport_size({"width": 360, "height": 640})
    expect(tab.locator("#curve")).to_be_in_viewport(ratio=1)
    assert tab.is_visible("#warning")
    for above in map(tab.locator, ["h1", "#warning"]):
        box = above.bounding_box()
        assert box["y"] + box["height"] <= tab.locator("#curve").bounding_box()["y"]
    expect(tab.locator("h1")).to_have_css("direction", "rtl")


def test_view_buttons_mark_the_view_and_leave_a_notebook_still(opened, page):
    tab = opened(page)
    tab.goto("about:blank")
    tab.set_content(
        f"<p style='height:200px'></p>{page._repr_html_()}<p style='height:2000px'></p>"
    )
    inside = tab.frame_locator("iframe")
    expect(inside.locator("[aria-current]")).to_have_text("Forward")
    for view in "Check", "Backward":
        inside.get_by_role("button", name=view).click()
        expect(inside.locator("[aria-current]")).to_have_text(view)
        expect(inside.get_by_role("heading", name=view)).to_be_in_viewport()
        assert tab.evaluate("scrollY") == 0


def test_tabbing_along_the_header_leaves_the_view_in_place(opened, page):
    tab = opened(page)
    tab.get_by_role("button", name="Check").click()
    before = tab.evaluate("scrollY")
    press(tab, "Tab", "End", "Shift+Tab")
    assert (tab.inner_text("#step"), tab.evaluate("scrollY")) == ("Step 3 of 3", before)
