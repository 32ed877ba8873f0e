import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import funcnet as fn

LN2 = math.log(2)


@pytest.mark.parametrize(
    ("f", "at", "value", "slope"),
    [
        (fn.sigmoid, -800.0, 0, 0),
        (fn.sigmoid, 800.0, 1, 0),
        (fn.softplus, 800.0, 800, 1),
        (fn.softplus, -800.0, 0, 0),
        (fn.tanh, 800.0, 1, 0),
        (fn.gelu, -800.0, 0, 0),
        (lambda z: fn.binary_cross_entropy(fn.sigmoid(z), 1), 0.0, LN2, -0.5),
        (lambda z: fn.binary_cross_entropy(fn.sigmoid(z), 0), 50.0, 50, 1),
        (lambda z: fn.binary_cross_entropy(fn.sigmoid(z), 1), -800.0, 800, -1),
        (lambda z: fn.cross_entropy(fn.softmax(z), 1), [1000, 0], 1000, [1, -1]),
        (lambda z: fn.cross_entropy(fn.softmax(z), 1), [-np.inf, 1, 1], LN2, [0, -0.5, 0.5]),
        (lambda z: -np.log(fn.softmax(z)[1]), [1000, 0], 1000, [1, -1]),
    ],
)
def test_saturation_leaves_value_and_slope_right(run, f, at, value, slope):
    found = run(fn.value_and_gradient(f), at)
    assert_allclose(np.hstack(found), np.hstack([value, slope]), rtol=1e-14)


def test_an_objective_agrees_with_its_gradient_at_saturation():
    error = fn.objective(fn.network(fn.softmax), [[1.0]], [1], fn.cross_entropy)
    assert error([np.array([[1000.0, 0], [0, 0]])]) == 1000


@pytest.mark.parametrize("loss", [fn.mean_squared_error, fn.mean_absolute_error, fn.huber])
def test_a_column_is_a_vector_and_nothing_else_broadcasts(loss):
    assert loss([[1], [2], [4]], [1, 2, 4]) == 0
    for expected in ([[1, 2, 4]], [1], [1, 2]):
        with pytest.raises(ValueError, match="one shape"):
            loss([1, 2, 4], expected)


def test_bytes_do_not_wrap():
    assert fn.mean_squared_error(np.uint8([0]), np.uint8([20])) == 400


def trained_on(labels):
    net, x = fn.network(fn.softmax), np.ones((len(labels), 1))
    return fn.fit(net, fn.random_weights([1, 3]), x, labels, loss=fn.cross_entropy, epochs=1).losses


@pytest.mark.parametrize(
    "use",
    [
        lambda labels: fn.one_hot(labels, 3),
        lambda labels: fn.cross_entropy(np.full((len(labels), 3), 1 / 3), labels),
        lambda labels: fn.accuracy(np.full((len(labels), 3), 1 / 3), labels),
        trained_on,
    ],
)
def test_labels_are_whole_numbers_from_0(use):
    assert_allclose(use([0] * 99 + [2.0]), use([0] * 99 + [2]))
    for label in (3, -1, 1.5):
        with pytest.raises(ValueError, match="labels run from 0"):
            use([0] * 99 + [label])


@pytest.mark.parametrize(
    ("predicted", "expected", "words"),
    [
        ([[-1, 2]], [0], "softmax"),
        ([[0.2, 0.3]], [0], "softmax"),
        ([[0.2], [0.9]], [0, 1], "binary_cross_entropy"),
        ([[0, 1], [1, 0]], [[0.2, 0.8], [0.6, 0.4]], "order"),
    ],
)
def test_cross_entropy_names_the_usual_mistakes(predicted, expected, words):
    with pytest.raises(ValueError, match=words):
        fn.cross_entropy(predicted, expected)


def test_accuracy_judges_one_output_at_a_half():
    assert fn.accuracy([[0.4], [0.6], [0.9], [math.nan]], [0, 1, 0, 0]) == 0.5


def test_accuracy_refuses_rows_with_several_classes():
    with pytest.raises(ValueError, match="ravel"):
        fn.accuracy([[0.9, 0.1], [0.9, 0.8]], [[1, 1], [0, 0]])


PROBABILITIES = np.random.default_rng(0).dirichlet(np.ones(3), 40)
LABELS = np.random.default_rng(1).integers(3, size=40)


@pytest.mark.parametrize("expected", [LABELS, LABELS % 2, LABELS * 0])
@pytest.mark.parametrize("form", [list, np.float32, lambda x: x[:, None]])
def test_accuracy_takes_predicted_labels(expected, form):
    guesses = PROBABILITIES.argmax(1)
    right = sum(guesses == expected) / 40
    assert fn.accuracy(form(guesses), expected) == fn.accuracy(PROBABILITIES, expected) == right
    assert fn.accuracy(form(guesses), form(expected)) == right
    assert fn.accuracy(form(guesses), np.eye(3)[expected]) == right


def test_accuracy_takes_one_label_and_maps_of_labels():
    assert (fn.accuracy(2, 2), fn.accuracy(2, 1)) == (1, 0)
    assert fn.accuracy([[0, 2], [1, 1]], [[0, 2], [2, 1]]) == 0.75
    assert fn.accuracy([[7, 2], [9, 1]], [[1, 0], [0, 1]]) == 0.5  # votes, and one-hot rows


@pytest.mark.parametrize(
    ("predicted", "expected"), [([0, 2], [0, 1, 2]), ([0, 2], [0, 1.5]), ([0.5, 2], [0, 2])]
)
def test_accuracy_refuses_what_are_not_labels_of_the_same_rows(predicted, expected):
    with pytest.raises(ValueError, match="Expected"):
        fn.accuracy(predicted, expected)


@pytest.mark.parametrize(
    "judge",
    [
        fn.mean_squared_error,
        fn.mean_absolute_error,
        fn.huber,
        fn.cross_entropy,
        fn.binary_cross_entropy,
        fn.accuracy,
    ],
)
def test_hidden_entries_of_a_masked_array_are_never_used(judge):
    p, y, mask = np.array([[0.2, 0.8], [0.6, 0.4]]), np.eye(2), [[0, 0], [0, 1]]
    hidden = np.ma.array(y, mask=mask)
    for pair in [(np.ma.array(p, mask=mask), y), (p, hidden), (p, list(hidden))]:
        with pytest.raises((ValueError, TypeError), match="masked"):
            judge(*pair)


def test_no_loss_of_a_masked_array_is_traced(run):
    hidden = np.ma.array([1, 3, -999], mask=[0, 0, 1])
    with pytest.raises((ValueError, TypeError), match=r"(?i)masked"):
        run(lambda p: fn.mean_squared_error(p, hidden), np.ones(3))


def test_the_softmax_of_one_score_is_one(run):
    """As in attention over one token."""
    assert run(fn.softmax, np.array([[3.0], [-2.0]])).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("loss", "of_gap"),
    [
        (fn.huber, partial(special.huber, 1)),
        (fn.mean_absolute_error, np.abs),
        (fn.mean_squared_error, np.square),
    ],
)
def test_a_loss_follows_its_formula_on_both_sides(run, loss, of_gap):
    gaps = np.linspace(-3, 2, 21)
    assert_allclose(run(loss, gaps + 7, np.full(21, 7.0)), of_gap(gaps).mean())
