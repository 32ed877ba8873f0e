"""Descent, random search, and the two trainers made of them."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toolz import take

import funcnet as fn

START = [0.98, -0.08, 0.27, 0.01]


def branching_neuron(weights):
    return lambda x: float(x @ weights) if x[0] >= 0 else math.nan


def test_descent_needs_no_stack():
    options = {"learning_rate": 1, "max_steps": 20_000, "gradient": lambda x: float(x > 0)}
    assert fn.gradient_descent(abs, 20_000, **options) == 0


def test_the_stream_holds_the_points_that_descent_visits():
    def f(p):
        return (p["x"] - 1) ** 2

    with pytest.warns(fn.ConvergenceWarning):
        end = fn.gradient_descent(f, {"x": 5}, max_steps=7)
    assert list(take(8, fn.descent(f, {"x": 5})))[-1] == end


@pytest.mark.parametrize("dx", [None, 1e-4])
def test_divergence_names_the_step_and_the_cure(dx):
    with pytest.raises(fn.DivergenceError, match=r"step \d+.*smaller learning rate"):
        fn.gradient_descent(lambda w: w * w, 1.0, learning_rate=10, dx=dx)


def test_a_descent_that_runs_out_gives_its_best_point():
    with pytest.warns(fn.ConvergenceWarning, match="max_steps") as caught:
        assert fn.gradient_descent(lambda w: w * w, 1.0, learning_rate=1.01, max_steps=5) == 1
    assert caught[0].filename == __file__


def test_a_search_gives_the_same_draw_on_any_executor():
    def search(**options):
        return fn.random_search(abs, lambda rng: rng.normal(), threshold=1e-3, **options)

    with ThreadPoolExecutor(3) as pool:
        assert search(map=pool.map) == search() != search(seed=1)


def test_a_search_that_runs_out_gives_its_best_draw():
    with pytest.warns(fn.ConvergenceWarning, match="max_tries") as caught:
        best = fn.random_search(lambda x: x, lambda rng: rng.random(), threshold=0, max_tries=100)
    assert best == np.random.default_rng(0).random(100).min()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("start", [START, np.float32(START)], ids=["list", "float32"])
def test_secants_reach_the_average(start):
    result = fn.gradient_train(fn.make_neuron, start, *fn.rectangles(1000))
    assert_allclose(result.weights, 0.25, atol=1e-4)
    assert type(result.weights) is type(start)
    assert (np.diff(result.losses) < 0).all()


def test_guessing_gets_under_the_threshold():
    x, y = fn.rectangles(1000)
    result = fn.randomised_train(fn.make_neuron, START, x, y)
    assert_allclose(result.losses[-1], np.mean((x @ result.weights - y) ** 2))
    assert result.losses[-1] <= 5e-5 < result.losses[-2]


@pytest.mark.parametrize(
    ("train", "options"),
    [(fn.randomised_train, {"threshold": 0.004}), (fn.gradient_train, {"tolerance": 0.02})],
)
def test_a_model_that_cannot_be_quoted_gets_the_same_weights(train, options):
    x, y = fn.rectangles(10)
    plain, quoted = (train(m, START, x, y, **options) for m in (branching_neuron, fn.make_neuron))
    assert_allclose(plain.weights, quoted.weights, rtol=1e-6)
    assert_allclose(plain.predict(x), quoted.predict(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("train", "option", "value"),
    [
        (fn.gradient_train, "learning_rate", -1),
        (fn.gradient_train, "tolerance", math.nan),
        (fn.gradient_train, "max_steps", 1.5),
        (fn.gradient_train, "dx", 0),
        (fn.randomised_train, "bounds", (1, 0)),
        (fn.randomised_train, "max_tries", 0),
        (fn.randomised_train, "threshold", math.nan),
        (fn.randomised_train, "seed", -1),
    ],
)
def test_options_out_of_range_are_named(train, option, value):
    with pytest.raises(ValueError, match=option):
        train(fn.make_neuron, START, *fn.rectangles(5), **{option: value})


def test_a_descent_that_arrives_on_its_last_step_has_not_run_out(recwarn):
    options = {"learning_rate": 1, "max_steps": 3, "gradient": lambda x: float(x > 0)}
    assert fn.gradient_descent(abs, 3, **options) == 0
    assert not recwarn


def test_the_stream_raises_where_it_diverges():
    with pytest.raises(fn.DivergenceError, match="step 4"):
        list(take(9, fn.descent(lambda w: w * w, 1.0, learning_rate=10)))


@pytest.mark.parametrize("map_", [map, lambda f, draws: [f(x) for x in draws]])
def test_a_guess_at_the_threshold_is_good_enough_even_if_it_is_none(map_, recwarn):
    guesses = iter([1, 2, None, 3, 4])
    options = {"threshold": 0, "max_tries": 5, "map": map_}
    assert fn.random_search(lambda x: x or 0, lambda _: next(guesses), **options) is None
    assert not recwarn
