"""What the page says, in a real browser."""

import base64
import html
import json
import re
import unicodedata
from functools import cache

import numpy as np
import pytest

import funcnet as fn
from funcnet.demos.backprop import SHIPPED, read_problem

X, Y = fn.spiral(6)
W = fn.random_weights([2, 4, 3])
LINE = {"activations": (fn.identity,), "loss": fn.mean_squared_error}
START, ALONG = fn.random_weights([1, 1]), np.linspace(-1, 1, 5)
NOISY = [-1.1, 0.1, 0.9, 2.1, 2.9]


def cells(tab, name):
    return tab.locator(f'.result table[aria-label="{name}"] td')


def numbers(tab, name):
    """What a table says: its cells, which have four places, times its scale."""
    figure = tab.locator(f'figure:has(table[aria-label="{name}"])').first
    scale, *texts = figure.locator(".scale, td").all_text_contents()
    assert all(re.fullmatch(r"-?\d\.\d{4}", text) for text in texts)
    power = unicodedata.normalize("NFKC", scale[3:]).replace("\N{MINUS SIGN}", "-")
    return np.array(texts, float) * 10.0 ** int(power or 0)


def assert_shows(tab, name, array):
    np.testing.assert_allclose(numbers(tab, name), np.ravel(array), atol=5.1e-5)


def worked_out(tab, name, index, **names):
    """What the status line's sum comes to, and what it says that it comes to."""
    cells(tab, name).nth(index).focus()
    _, terms, value = tab.inner_text("#sum").replace("\N{NO-BREAK SPACE}", " ").split(" = ")
    return eval(re.sub(r"\[\d+ more terms\]", "", terms), names), float(value)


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
    assert not tab.is_visible("#warning") and not tab.is_visible("#vanished")


@cache
def one_step(hidden):
    return fn.explain(W, X, Y, steps=1, activations=(hidden, fn.softmax))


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
    tab = opened(one_step(hidden))
    tab.locator(f'.result table[aria-label="{name}"] tr').nth(1).locator("td").nth(2).hover()
    wanted = {
        f"{x} {i} {j}" for x, (rows, columns) in sources.items() for i in rows for j in columns
    }
    assert set(tab.eval_on_selector_all(".source", LIT)) == wanted


def test_a_step_that_overshoots_is_called_out_with_its_vanished_probability(opened):
    tab = opened(fn.explain(W, X, Y, learning_rate=50, steps=4))
    assert "raised the loss" in tab.inner_text("#warning")
    assert not tab.inner_text("#vanished")
    tab.fill("#slider", "3")
    assert numbers(tab, "P").reshape(6, 3)[range(6), Y].min() == 0
    assert "loss comes from the scores" in tab.inner_text("#vanished")


def test_training_that_blows_up_ends_the_page_and_leaves_the_top_of_the_curve(opened):
    options = {"activations": [fn.relu] * 4 + [fn.identity], "loss": fn.mean_squared_error}
    weights, x = fn.random_weights([1, 8, 8, 8, 8, 1]), np.linspace(-1, 1, 20)
    tab = opened(fn.explain(weights, 10 * x, 20 * x + 10, learning_rate=1, steps=9, **options))
    tab.focus("#slider")
    tab.keyboard.press("End")
    assert "training ends" in tab.inner_text("#warning")
    *finite, last = re.split("[ ,]", tab.get_attribute("#curve .line", "points"))[1::2]
    assert float(last) < min(map(float, finite)) - 20
    assert tab.text_content("#curve text.escape") == "inf" and tab.is_visible("path.escape")


BOXES = """() => [...document.querySelectorAll("table, #slider")].map(x => {
    const { left, top, width, height } = x.getBoundingClientRect();
    return [left, top, width, height, x.parentNode.scrollWidth - x.parentNode.clientWidth];
})"""


def test_a_large_network_shows_every_step_checks_some_and_keeps_still(opened, monkeypatch):
    monkeypatch.setattr("funcnet.present.frames._WORK", 1e9)
    rng = np.random.default_rng(0)
    x, y, layers = rng.normal(size=(200, 20)), rng.integers(3, size=200), [fn.tanh] * 4
    weights, options = fn.random_weights([20, 32, 16, 16, 12, 3]), {"learning_rate": 1.5}
    tab = opened(fn.explain(weights, x, y, activations=[*layers, fn.softmax], **options))
    assert tab.get_attribute("#slider", "max") == "49" and not tab.is_visible("#skips")
    assert "200 \N{MULTIPLICATION SIGN} 32, first 9 rows" in tab.inner_text(".result")
    assert not tab.is_visible("#plane") and not tab.is_visible("#network")
    boxes = tab.evaluate(BOXES)
    assert not any(clipped for *_, clipped in boxes)
    for position, verdict in [("1", "not checked.*step 1 or"), ("6", ""), ("49", "Largest gap")]:
        tab.fill("#slider", position)
        assert re.search(verdict, tab.inner_text("#verdict")) and tab.evaluate(BOXES) == boxes
    tab.set_viewport_size({"width": 320, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320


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


def frames_of(page):
    return json.loads(re.search('json">(.*?)</script>', page.html)[1])["frames"]


@pytest.mark.parametrize(
    ("x", "y", "rate"),
    [
        ([4, 6, 8, 10, 12, 14], [102, 115, 128, 138, 149, 163], 0.01),
        (ALONG, 1.7e9 + np.array(NOISY), 0.5),
        (1e-6 * ALONG, 1e-6 * np.array(NOISY), 0.5),
        (2020 + ALONG, NOISY, 1e-7),
        (ALONG, NOISY, 100),
    ],
)
def test_the_status_line_adds_up_at_any_size(opened, x, y, rate):
    tab = opened(fn.explain(START, x, y, learning_rate=rate, steps=6, **LINE))
    tab.fill("#slider", "5")
    for name in "Z1", "D1", "G1", "V1":
        found, said = worked_out(tab, name, 1, rows=len(x))
        assert found == pytest.approx(said, rel=1e-4, abs=0)
        assert abs(said - numbers(tab, name)[1]) <= 0.005 * abs(numbers(tab, name)).max()


def test_a_gradient_whose_terms_cancel_is_still_their_sum(opened):
    points, arms, weights = read_problem(SHIPPED)
    tab = opened(fn.explain(weights, points, arms, steps=1))
    step = fn.backprop_step(weights, points, arms)
    assert worked_out(tab, "G1", 1) == pytest.approx([4.05e-5] * 2, rel=1e-4)
    assert worked_out(tab, "D1", 0) == pytest.approx([step.deltas[0][0, 0]] * 2, rel=1e-4)


def test_a_regression_shows_its_targets_its_delta_and_its_curve_closing_in(opened):
    x, y = [4, 6, 8, 10, 12, 14], [102, 115, 128, 138, 149, 163]
    tab = opened(fn.explain(START, x, y, learning_rate=0.002, steps=4, **LINE))
    assert numbers(tab, "Y") == pytest.approx(y)
    assert "D1 = 2 * (P - Y) / rows" in tab.locator("h3").all_inner_texts()
    points = tab.eval_on_selector_all(
        ".point", "all => all.map(p => [p.cx, p.cy].map(c => c.baseVal.value))"
    )
    across, down = np.transpose(points)
    misses = []
    for position in "03":
        tab.fill("#slider", position)
        line = np.array(re.split("[ ,]", tab.get_attribute("#scatter .line", "points")), float)
        misses.append(abs(np.interp(across, line[::2], line[1::2]) - down).mean())
    assert len(points) == 6 and misses[1] < misses[0] / 2


def test_the_axes_fit_the_data_and_the_dashed_line_is_named(opened):
    years = np.arange(1990, 2021)
    tab = opened(fn.explain(START, years, 14 + (years - 1990) / 50, steps=1, **LINE))
    labels = set(tab.locator("#scatter text").all_text_contents())
    assert labels >= {"1990", "2020", "14", "14.6", "P is above \N{UPWARDS ARROW}"}
    down = tab.eval_on_selector_all(".point", "all => all.map(p => p.cy.baseVal.value)")
    assert np.ptp(down) > 140
    assert "Dashed line: P at the start, off the chart" in tab.inner_text("#scatter")


@pytest.mark.parametrize(
    ("last", "loss", "width", "formula"),
    [
        (fn.sigmoid, fn.binary_cross_entropy, 1, "(P - Y) / rows"),
        (fn.sigmoid, fn.mean_squared_error, 2, "2 * (P - Y) / (rows * columns) * P * (1 - P)"),
        (fn.identity, fn.mean_absolute_error, 1, "sign(P - Y) / rows"),
        (fn.tanh, fn.huber, 1, "clip(P - Y, -1, 1) / rows * (1 - P * P)"),
    ],
)
def test_each_formula_for_the_last_delta_gives_it(last, loss, width, formula):
    weights, y = fn.random_weights([2, width]), np.eye(3)[Y, :width]
    options = {"activations": [last], "loss": loss}
    assert f'"D1","{formula}"' in fn.explain(weights, X, y, steps=1, **options).html
    step = fn.backprop_step(weights, X, y, **options)
    names = {"P": step.outputs[0], "Y": y, "rows": 6, "columns": width}
    np.testing.assert_allclose(
        eval(formula, {"sign": np.sign, "clip": np.clip}, names), step.deltas[0]
    )


@pytest.mark.parametrize("y", [NOISY, 2 * ALONG + 1, 1e9 * (2 * ALONG + 1)])
def test_a_straight_line_has_no_rise_no_kink_and_four_places(opened, y):
    tab = opened(page := fn.explain(START, ALONG, y, steps=60, **LINE))
    assert not any(re.search("kink|bends", x["verdict"]) for x in frames_of(page))
    tab.fill("#slider", "59")
    assert not tab.is_visible("#rises")
    np.testing.assert_allclose(numbers(tab, "W1"), np.polyfit(ALONG, y, 1), rtol=1e-4)
    assert abs(numbers(tab, "G1")).max() < 1e-9 * max(y)


def test_a_true_kink_and_a_slight_rise_are_told(opened):
    layer = {"activations": [fn.relu], "loss": fn.mean_squared_error}
    (frame,) = frames_of(fn.explain([[[1.0], [0.0]]], ALONG, NOISY, steps=1, **layer))
    assert "At 1 of them, the loss has a kink" in frame["verdict"]
    tab = opened(fn.explain([[[0.0], [1.0]]], [0], [0], learning_rate=1 + 1e-9, steps=1, **LINE))
    assert tab.is_visible("#warning")
    assert tab.inner_text("#change") == "loss 1 \N{RIGHTWARDS ARROW} 1.000000004"


def test_a_huge_weight_is_nudged_too():
    weights, layers = [[[-1e20], [-1e20]], [[1.0], [2.0]]], (fn.relu, fn.identity)
    page = fn.explain(weights, [1, 2], [3, 4], activations=layers, loss=LINE["loss"], steps=1)
    (frame,) = frames_of(page)
    assert frame["verdict"].startswith("Largest gap")
    for name in "N2", "G2":
        assert np.frombuffer(base64.b64decode(frame["sheets"][name])) == pytest.approx([0, -3])


def test_huge_losses_fit_their_axis_and_every_rise_is_a_button(opened):
    tab = opened(fn.explain(START, ALONG, NOISY, learning_rate=1e20, steps=6, **LINE))
    labels = tab.eval_on_selector_all(
        "#curve text", "all => all.map(t => [t.textContent, t.getBBox().x])"
    )
    assert "e24" in labels[1][0] and all(left >= 0 for _, left in labels)
    assert tab.locator("#rises button").all_inner_texts() == list("123456")
    tab.click("#rises button >> nth=4")
    assert tab.inner_text("#step") == "Step 5 of 6"


def test_a_wide_network_shows_its_biases_and_says_what_is_left_out(opened, monkeypatch):
    monkeypatch.setattr("funcnet.present.frames._BYTES", 250_000)
    weights, (x, y) = fn.random_weights([2, 32, 3]), fn.spiral(30)
    weights[1][-1] = [0.25, 0.5, 0.75]
    tab = opened(fn.explain(weights, x, y, learning_rate=5, steps=30))
    cells(tab, "Z2").nth(1).hover()
    lit = tab.locator("article", has_text="Z2 = ").locator(".source").all_inner_texts()
    assert len(lit) == 20 and [float(lit[9]), float(lit[19])] == [1, 0.5]
    assert "10 of its 33 cells in ones(H), 10 of its 33 cells in W2" in tab.inner_text("#choice")
    found, said = worked_out(tab, "Z2", 1)
    assert found == pytest.approx(said, rel=1e-4) and "23 more terms" in tab.inner_text("#sum")
    assert re.search(r"stops at only \d+ of the 30 steps", tab.inner_text("#skips"))
    rises, listed = [], tab.locator("#rises button").all_inner_texts()
    for count in range(1, 31):
        step = fn.backprop_step(weights, x, y, learning_rate=5)
        rises += [str(count)] * (step.new_loss > step.loss)
        weights = step.new_weights
    assert tab.locator("#rises > *").all_inner_texts() == rises and 2 <= len(listed) < len(rises)
    for k, step in enumerate(listed[:2]):
        tab.click(f"#rises button >> nth={k}")
        assert tab.inner_text("#step") == f"Step {step} of 30" and tab.is_visible("#warning")


def test_wrong_calls_are_shown_the_right_one():
    result = fn.gradient_train(fn.make_neuron, [0.0], [[1], [2]], [3, 6])
    with pytest.raises(TypeError, match=r"got a Fit.*explain\(result.weights, x, y"):
        fn.explain(result, X, Y)
    with pytest.raises(TypeError, match=r"relu alone.*activations=\(relu, softmax\)"):
        fn.explain(W, X, Y, activations=fn.relu)
    with pytest.raises(TypeError, match=r"a matrix for each layer.*explain\(fn.random_weights"):
        fn.explain(fn.network(fn.tanh, fn.softmax), X, Y)
