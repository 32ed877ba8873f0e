"""The two trainers against plain loops, and as parts of a pipe."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toolz import compose_left, pipe

import funcnet as fn

X, Y = fn.rectangles(10)
START = [0.98, -0.08, 0.27, 0.01]
TRAINERS = [fn.randomised_train, fn.gradient_train]


def error(weights):
    return np.mean((X @ weights - Y) ** 2)


def unquotable(weights):
    return lambda x: math.fsum(x * weights)


@pytest.mark.parametrize("model", [fn.make_neuron, unquotable])
@pytest.mark.parametrize(
    ("threshold", "tries"), [(1, 9), (0.003, 600), (0, 1), (0, 2), (0, 9), (0, 10), (0, 80)]
)
def test_guessing_in_blocks_is_guessing_one_by_one(model, threshold, tries):
    rng = np.random.default_rng(5)
    guesses = [START, *(rng.uniform(-0.1, 0.7, 4) for _ in range(tries - 1))]
    losses = np.array([error(guess) for guess in guesses])
    good = np.flatnonzero(losses <= threshold)
    losses = losses[: good[0] + 1] if good.size else losses
    options = {"threshold": threshold, "max_tries": tries, "bounds": (-0.1, 0.7), "seed": 5}
    with nullcontext() if good.size else pytest.warns(fn.ConvergenceWarning):
        result = fn.randomised_train(model, START, X, Y, **options)
    assert result.steps == len(losses)
    assert_array_equal(result.weights, guesses[losses.argmin()])
    assert_allclose(result.losses, np.unique(np.minimum.accumulate(losses))[::-1])


def test_guesses_whose_loss_is_nan_are_passed_over():
    def model(w):
        return lambda x: np.sqrt(w[0]) * x[0]

    with np.errstate(invalid="ignore"):
        result = fn.randomised_train(model, [-1], [[1]], [0.5], bounds=(-9, 1), threshold=1e-3)
    assert_allclose(result.weights, 0.25, atol=0.04)
    assert np.isfinite(result.losses).all()


def test_a_gradient_of_your_own_replaces_the_secants():
    def model(p):
        return fn.make_neuron(p["w"], p["b"])

    def slopes(p):  # twice the true gradient, and with its keys in another order
        miss = X @ p["w"] + p["b"] - Y
        return {"b": 4 * miss.mean(), "w": 4 * miss @ X / len(X)}

    start = {"w": np.array(START), "b": 0.5}
    with pytest.warns(fn.ConvergenceWarning):
        own = fn.gradient_train(model, start, X, Y, gradient=slopes, max_steps=5)
        plain = fn.gradient_train(model, start, X, Y, learning_rate=0.2, max_steps=5)
    assert (own.steps, len(own.losses)) == (5, 6)
    assert_allclose(own.losses, plain.losses, rtol=1e-6)
    assert_allclose(own.weights["w"], plain.weights["w"], rtol=1e-6)
    with pytest.raises(ValueError, match="gradient of shape"):
        fn.gradient_train(model, start, X, Y, gradient=lambda p: {"w": 1, "b": [1] * 4})


def test_each_trainer_goes_on_from_a_fit():
    guessed = fn.randomised_train(fn.make_neuron, START, X, Y, threshold=0.005)
    again = fn.randomised_train(fn.make_neuron, guessed, X, Y, threshold=0.005)
    assert (again.steps, again.weights) == (1, guessed.weights)
    descended = fn.gradient_train(fn.make_neuron, guessed, X, Y, tolerance=0.01)
    assert_allclose(descended.losses[0], guessed.losses[-1])
    fitted = pipe(
        descended,
        lambda w: fn.fit(fn.make_neuron, w, X, Y, epochs=2, optimizer=fn.sgd()),
        lambda w: fn.gradient_train(fn.make_neuron, w, X, Y, tolerance=1),
    )
    assert error(fitted.weights) < descended.losses[-1] < guessed.losses[-1]


@pytest.mark.parametrize("train", TRAINERS)
@pytest.mark.parametrize("sizes", [[4, 1], [4, 3, 1]])
def test_a_closure_given_as_the_model_is_shown_the_right_call(train, sizes):
    net, weights = fn.network(*[fn.tanh] * (len(sizes) - 1)), fn.random_weights(sizes)
    for closure, start in [(net(weights), weights), (fn.make_neuron(START), START)]:
        with pytest.raises(TypeError, match=r"net, weights in place of net\(weights\)"):
            train(closure, start, X, Y)


def test_a_model_may_start_with_a_layer():
    model = compose_left(fn.make_layer([[1, 1, 1, 1], [0, 0, 0, 0]]), fn.make_neuron)
    assert_allclose(fn.gradient_train(model, [0.0], X, Y).weights, 0.25, atol=1e-5)


@pytest.mark.parametrize("train", TRAINERS)
def test_a_softmax_over_one_output_is_told_to_be_a_sigmoid(train):
    with pytest.raises(ValueError, match="Use sigmoid"):
        train(fn.network(fn.tanh, fn.softmax), fn.random_weights([4, 3, 1]), X, Y)


@pytest.mark.parametrize(
    ("train", "options"),
    [(fn.randomised_train, {"threshold": 9}), (fn.gradient_train, {"tolerance": 9})],
)
def test_the_loss_is_the_one_given(train, options):
    result = train(fn.make_neuron, START, X, Y, loss=fn.mean_absolute_error, **options)
    assert_allclose(result.losses, [np.mean(abs(X @ START - Y))])
