"""What the page says, in a real browser."""

import html
import json
import re

import numpy as np
import pytest

import funcnet as fn

X, Y = fn.spiral(6)
W = fn.random_weights([2, 4, 3])
LINE = {"activations": (fn.identity,), "loss": fn.mean_squared_error}
START, ALONG = fn.random_weights([1, 1]), np.linspace(-1, 1, 5)
NOISY = [-1.1, 0.1, 0.9, 2.1, 2.9]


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


def test_a_large_deep_network_shows_its_first_cells_and_fits_a_phone(opened):
    rng = np.random.default_rng(0)
    x, y, layers = rng.normal(size=(200, 50)), rng.integers(12, size=200), [fn.gelu] * 5
    weights = fn.random_weights([50, *[40] * 5, 12])
    tab = opened(fn.explain(weights, x, y, activations=[*layers, fn.softmax], steps=40))
    assert re.search(r"stops at only \d+ of the 40 steps", tab.inner_text("#skips"))
    assert "200 \N{MULTIPLICATION SIGN} 40, first 9 rows" in tab.inner_text(".result")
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
def test_the_numbers_as_shown_give_their_results_at_any_size(x, y, rate):
    for frame in frames_of(fn.explain(START, x, y, learning_rate=rate, steps=6, **LINE)):
        shown = {name: np.array(text.split(), float) for name, (text, _) in frame["sheets"].items()}
        A, W, Z, P, Y, D, G = map(shown.get, ["ones(X)", "W1", "Z1", "P", "Y", "D1", "G1"])
        A = A.reshape(-1, 2)
        redone = [A @ W, np.mean((P - Y) ** 2), 2 * (P - Y) / len(Y), A.T @ D, W - rate * G]
        for found, result in zip(redone, [Z, shown["loss"], D, G, shown["V1"]], strict=True):
            np.testing.assert_allclose(found, result, atol=1e-3 * abs(result).max())


def test_a_regression_shows_its_targets_its_delta_and_its_curve_closing_in(opened):
    x, y = [4, 6, 8, 10, 12, 14], [102, 115, 128, 138, 149, 163]
    tab = opened(fn.explain(START, x, y, learning_rate=0.002, steps=4, **LINE))
    assert tab.locator('table[aria-label="Y"] td').nth(1).inner_text() == "115"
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
def test_a_straight_line_has_no_rise_and_no_kink(y):
    frames = frames_of(fn.explain(START, ALONG, y, steps=60, **LINE))
    assert len(frames) == 60
    assert not any(x["warning"] or re.search("kink|bends", x["verdict"]) for x in frames)


def test_a_true_kink_and_a_slight_rise_are_told():
    layer = {"activations": [fn.relu], "loss": fn.mean_squared_error}
    (frame,) = frames_of(fn.explain([[[1.0], [0.0]]], ALONG, NOISY, steps=1, **layer))
    assert "At 1 of them, the loss has a kink" in frame["verdict"]
    (frame,) = frames_of(
        fn.explain([[[0.0], [1.0]]], [0], [0], learning_rate=1 + 1e-9, steps=1, **LINE)
    )
    assert frame["warning"] and frame["change"] == "loss 1 \N{RIGHTWARDS ARROW} 1.000000004"


def test_a_huge_weight_is_nudged_too():
    weights, layers = [[[-1e20], [-1e20]], [[1.0], [2.0]]], (fn.relu, fn.identity)
    page = fn.explain(weights, [1, 2], [3, 4], activations=layers, loss=LINE["loss"], steps=1)
    (frame,) = frames_of(page)
    assert frame["verdict"].startswith("Largest gap")
    assert frame["sheets"]["N2"][0] == frame["sheets"]["G2"][0] == "0 -3"


def test_huge_losses_fit_their_axis_and_every_rise_is_a_button(opened):
    tab = opened(fn.explain(START, ALONG, NOISY, learning_rate=1e20, steps=6, **LINE))
    labels = tab.eval_on_selector_all(
        "#curve text", "all => all.map(t => [t.textContent, t.getBBox().x])"
    )
    assert "e+24" in labels[1][0] and all(left >= 0 for _, left in labels)
    assert tab.locator("#rises button").all_inner_texts() == list("123456")
    tab.click("#rises button >> nth=4")
    assert tab.inner_text("#step") == "Step 5 of 6"


def test_a_wide_network_shows_its_biases_and_says_what_is_left_out(opened, monkeypatch):
    monkeypatch.setattr("funcnet.present.frames._BYTES", 90_000)
    weights, (x, y) = fn.random_weights([2, 32, 3]), fn.spiral(30)
    weights[1][-1] = [0.25, 0.5, 0.75]
    tab = opened(fn.explain(weights, x, y, learning_rate=5, steps=30))
    cells(tab, "Z2").nth(1).hover()
    lit = tab.locator("article", has_text="Z2 = ").locator(".source").all_inner_texts()
    assert len(lit) == 20 and [float(lit[9]), float(lit[19])] == [1, 0.5]
    assert "10 of its 33 cells in ones(H), 10 of its 33 cells in W2" in tab.inner_text("#choice")
    listed = tab.locator("#rises button").all_inner_texts()
    assert f"The slider stops at {len(listed)} of them" in tab.inner_text("#rises")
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
