import sys
from itertools import islice

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.estimators import NetClassifier
from funcnet.present.terminal import COLOURS


@pytest.fixture
def ax():
    return Figure().subplots()


def test_losses_are_drawn_by_epoch_also_after_going_on(ax):
    x, y = fn.rectangles(50)
    state = fn.fit(fn.make_neuron, [0.0] * 4, x, y, epochs=3).state
    result = fn.fit(fn.make_neuron, state, x, y, epochs=2, validation=(x, y))
    assert fn.plot_losses(result, ax=ax) is ax
    for line, losses in zip(ax.lines, (result.losses, result.validation_losses), strict=True):
        assert_array_equal(line.get_data(), [[4, 5], losses])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("epoch", "loss")


def test_regions_lie_the_right_way_up(ax):
    points = pd.DataFrame({"$x": [-1, 1], "$y$": [-1, 1]})
    fn.plot_regions(lambda p: (p[0] > 0) & (p[1] > 0), points, [0, 1], ax=ax)
    picture = ax.images[0].get_array()
    assert_allclose([picture[0, -1], picture[-1, -1]], [to_rgba(COLOURS[k]) for k in (1, 0)])
    assert ax.get_ylabel() == "$y$"


@pytest.mark.parametrize(("left", "right"), [(-1, 1), (-2, -1)])
def test_negative_labels_keep_their_names(ax, left, right):
    fn.plot_regions(lambda p: right if p[0] > 0 else left, [[-1, 0], [1, 1]], [left, right], ax=ax)
    assert [x.get_label() for x in ax.collections] == [f"class {left}", f"class {right}"]
    grounds = ax.images[0].get_array()[0, [0, -1]]
    assert_allclose(grounds, [x.get_facecolor()[0] for x in ax.collections])


def test_named_classes_keep_their_names_and_colours(ax):
    def side(point):
        return "right" if point[0] > 0 else "left"

    fn.plot_regions(side, [[-1, 0], [1, 1]], ["left", "right"], ax=ax)
    grounds = ax.images[0].get_array()[0, [0, -1]]
    assert_allclose(grounds, [x.get_facecolor()[0] for x in ax.collections])


def test_a_label_that_an_estimator_never_saw_keeps_its_name(ax):
    from sklearn.neighbors import KNeighborsClassifier

    nearest = KNeighborsClassifier(1).fit([[-1, 0], [1, 1]], ["a", "c"])
    fn.plot_regions(nearest, [[-1, 0], [0, 0], [1, 1]], ["a", "b", "c"], ax=ax)
    points = {x.get_label(): x.get_offsets().tolist() for x in ax.collections}
    assert points == {"class a": [[-1, 0]], "class b": [[0, 0]], "class c": [[1, 1]]}


def test_a_curve_goes_through_its_data(ax):
    t = pd.Series([3.0, 1, 2], name="seconds")
    fn.plot_curve(fn.least_squares(lambda a: lambda t: a * t, 1, t, 2 * t), t, 2 * t, ax=ax)
    along, curve = ax.lines[1].get_data()
    assert_allclose(curve, 2 * along)
    assert (along[0], along[-1], ax.get_xlabel()) == (1, 3, "seconds")


def test_several_outputs_are_named_once(ax):
    fn.plot_curve(lambda t: np.array([t, -t]), [0, 1], [[0, 0], [1, -1]], ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["data", "model"]


@pytest.mark.parametrize("plot", [fn.plot_regions, fn.plot_curve])
def test_too_many_inputs_are_refused(plot, ax):
    with pytest.raises(ValueError, match=r"got shape \(2, 3\)"):
        plot(np.sum, np.ones((2, 3)), [0, 1], ax=ax)


@pytest.mark.parametrize(
    ("module", "use", "command"),
    [
        ("matplotlib.pyplot", lambda: fn.plot_losses([1]), "pip install matplotlib"),
        ("scipy.optimize", lambda: fn.least_squares(abs, 1, [1], [1]), "pip install scipy"),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, module, use, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=command):
        use()


@pytest.mark.parametrize("kind", ["fit", "predict", "estimator", "method"])
def test_regions_follow_named_columns_and_labels(ax, kind):
    points = pd.DataFrame({"a": [-1, 1, -1, 1], "b": [-1, -1, 1, 1]})
    if kind in ("fit", "predict"):
        labels = [0, 1, 0, 1]
        trained = fn.gradient_train(lambda p: fn.make_neuron(*p), [[0, 0], 0], points, labels)
    else:
        labels = ["no", "yes", "no", "yes"]
        trained = NetClassifier((), solver="lbfgs").fit(points[["b", "a"]], labels)
    given = trained if kind in ("fit", "estimator") else trained.predict
    picture = fn.plot_regions(given, points[["b", "a"]], labels, ax=ax).images[0].get_array()
    assert_allclose([picture[20, 0], picture[-20, -1]], [to_rgba(COLOURS[k]) for k in (1, 0)])


def test_runs_are_compared_by_label_and_states_are_drawn_by_epoch(ax):
    x, y = fn.rectangles(50)
    states = list(islice(fn.training(fn.make_neuron, [0.0] * 4, x, y, validation=(x, y)), 1, 6, 2))
    fn.plot_losses(states, label="adam", ax=ax)
    fn.plot_losses([1e-3, 2e-3], label="flat", ax=ax)
    assert_array_equal(ax.lines[0].get_data(), [[2, 4, 6], [state.loss for state in states]])
    assert_array_equal(ax.lines[1].get_ydata(), [state.validation_loss for state in states])
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (names, ax.get_yscale()) == (["adam", "adam, validation", "flat"], "log")


def test_a_plot_takes_empty_current_axes_but_never_draws_over_another():
    plt.switch_backend("agg")
    plt.figure()
    empty = plt.subplot(1, 2, 2)
    first, second = fn.plot_losses([2, 1]), fn.plot_curve(abs, [0, 1], [0, 1])
    plt.close("all")
    assert first is empty and len(first.lines) == 1 and second.figure is not first.figure


@pytest.mark.parametrize("number", [np.positive, float])  # the second can't be quoted
@pytest.mark.parametrize("absolute", [False, True])
def test_the_band_of_a_line_is_the_textbook_one(ax, number, absolute):
    t, y = 2020 + np.arange(5.0), np.array([1.1, 1.9, 3.3, 3.8, 5.2])
    bounds = [-np.inf, -np.inf, 1], [np.inf, np.inf, 1]
    options = {"sigma": 0.5, "absolute_sigma": absolute, "bounds": bounds}
    result = fn.least_squares(
        lambda w: lambda t: w[0] + w[2] * number(w[1]) * t, [0, 1, 1], t, y, **options
    )
    line = np.polynomial.Polynomial.fit(t, y, 1)
    reach = 1.959964 * 0.5 if absolute else 3.182446 * np.sqrt(np.sum((y - line(t)) ** 2) / 3)
    along, edge = fn.plot_curve(result, t, y, ax=ax).collections[0].get_paths()[0].vertices.T
    wanted = reach * np.sqrt(1 / 5 + (along - 2022) ** 2 / 10)
    assert_allclose(abs(edge - line(along)), wanted, rtol=1e-4)


def test_without_scatter_to_judge_by_there_is_no_band(ax):
    result = fn.least_squares(lambda a: lambda t: a * t, 1, [2], [4])
    assert not fn.plot_curve(result, [1, 2], [2, 4], ax=ax).collections
