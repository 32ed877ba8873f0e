"""Training as a fold of `make_step`, and models with loops under the trainers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint

import funcnet as fn
from funcnet.symbolic.trees import leaves

NET = fn.network(fn.tanh, fn.identity)


def squared_error(w, x, y):
    return fn.mean_squared_error(NET(w)(x), y)


def trained(f, weights, optimizer, *rows, **options):
    step, start = fn.make_step(f, weights, optimizer, **options)
    return fn.fold(step, start, *rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fold_of_steps_is_fit(run, dtype):
    (x, y), start = fn.rectangles(20), fn.random_weights([4, 5, 1], dtype=dtype)
    wanted = fn.fit(NET, start, x, y, epochs=6, batch_size=None, optimizer=fn.adam(0.1))

    def train(w, rate):
        return trained(lambda w, _: squared_error(w, x, y), w, fn.adam(rate), range(6))

    state = run(train, start, 0.1)
    assert {leaf.dtype for leaf in leaves((state.weights, state.memory))} == {np.dtype(dtype)}
    for a, b in zip(
        (state.loss, *state.weights), (wanted.losses[-1], *wanted.weights), strict=True
    ):
        assert_allclose(a, b, atol=1000 * np.finfo(dtype).eps)


def test_a_step_is_pure_and_draws_the_same_numbers_compiled():
    def loss(w):
        return np.sum(fn.dropout(0.5)(w) * fn.noise(50))

    step, start = fn.make_step(loss, np.ones(50), fn.sgd(1), seed=3)
    once, twice = step(start), step(step(start))
    assert_array_equal(start.weights, 1)
    assert_array_equal(step(start).weights, once.weights)
    assert not np.allclose(twice.weights - once.weights, once.weights - start.weights)
    assert_allclose(fn.compiled(step, start)(once).weights, twice.weights)
    folded = fn.compiled(lambda s: fn.fold(lambda s, _: step(s), s, range(2)), start)(start)
    assert_allclose(folded.weights, twice.weights)


def test_dropout_in_a_loop_has_a_new_mask_each_turn_and_its_gradient_finds_the_same(run):
    def loss(w):
        masked = fn.scan(lambda _, row: fn.dropout(0.5)(row), np.zeros(200), w)
        return np.sum(masked**2) / 8

    def moved(w):
        step, start = fn.make_step(loss, w, fn.sgd(1))
        return step(start)

    state = run(moved, np.ones((5, 200)))
    kept = 1 - state.weights
    assert set(np.unique(kept)) == {0, 1}
    assert state.loss == kept.sum() / 2
    assert_allclose(np.corrcoef(kept), np.eye(5), atol=0.25)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fn.make_step(np.sum, np.ones(2), fn.adam), "Optimizer"),
        (lambda: fn.make_step(np.sum, [np.nan]), "finite"),
        (lambda: fn.make_step(np.sum, np.ones(2))[0](np.ones(2)), "step, start = make_step"),
        (lambda: trained(lambda w, x: w * x, np.ones(2), fn.sgd(), [1]), "one number"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_gan_learns_a_mean_and_a_spread():
    real = np.random.default_rng(0).normal(3, 0.5, (4000, 64))

    def forged(g):
        return g["mean"] + g["spread"] * fn.noise(64)

    def belief(d, xs):
        return fn.sigmoid(NET(d)(xs[:, None] - 2))

    def critic_loss(d, g, xs):
        return -np.mean(np.log(belief(d, xs)) + np.log(1 - belief(d, forged(g))))

    def forger_loss(g, d):
        return -np.mean(np.log(belief(d, forged(g))))

    def train(d, g):
        criticise, d = fn.make_step(critic_loss, d, fn.adam(0.01, beta1=0.5))
        forge, g = fn.make_step(forger_loss, g, fn.adam(0.003, beta1=0.5), seed=1)

        def turn(states, xs):
            d = criticise(states[0], states[1].weights, xs)
            return d, forge(states[1], d.weights)

        return fn.scan(turn, (d, g), real)[1].weights

    start = fn.random_weights([1, 16, 1]), {"mean": 0.0, "spread": 1.0}
    found = fn.compiled(train, *start)(*start)
    assert_allclose(
        [found["mean"][-1000:].mean(), found["spread"][-1000:].mean()], [3, 0.5], atol=0.1
    )


def test_a_policy_gradient_finds_the_best_gain():
    def loss(gain, _):
        def episode(x):
            def turn(state, _):
                x, cost, surprise = state
                push = fn.stop_gradient(-gain * x + 0.3 * fn.noise())
                return x + push, cost + x**2 + push**2, surprise + (push + gain * x) ** 2 / 0.18

            return fn.fold(turn, (x, 0, 0), range(10))[1:]

        costs, surprises = fn.mapcar(episode, np.ones(256)).T
        return -np.mean((costs - costs.mean()) * surprises)

    def train(gain):
        return trained(loss, gain, fn.adam(lambda step: 0.05 * 0.99**step), range(400)).weights

    def expected_cost(gain):  # the variance of x follows a recurrence of its own
        variances = fn.scan(lambda v, _: (1 - gain) ** 2 * v + 0.09, 1.0, range(9))
        return (1 + gain**2) * (1 + variances.sum())

    best = min(np.linspace(0, 1, 101), key=expected_cost)
    assert_allclose(fn.compiled(train, 0.0)(0.0), best, atol=0.03)


def test_a_physics_informed_objective_solves_a_spring():
    def position(w):
        return lambda t: NET(w)(t)[0]

    def loss(w, times):
        u, speed = position(w), fn.gradient(position(w))
        law = fn.mapcar(lambda t: fn.gradient(speed)(t) + u(t), times)
        return np.mean(law**2) + (u(0.0) - 1) ** 2 + speed(0.0) ** 2

    times, start = np.random.default_rng(0).uniform(0, 3, (4000, 16)), fn.random_weights([1, 16, 1])
    optimizer = fn.adam(lambda step: 0.02 * 0.999**step)
    w = fn.compiled(lambda w: trained(loss, w, optimizer, times).weights, start)(start)
    assert_allclose(fn.mapcar(position(w), times[0]), np.cos(times[0]), atol=0.02)


def test_many_networks_train_at_once_each_as_it_would_alone():
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(300, 8, 2))
    ys, rates = np.sin(xs[..., 0]), np.geomspace(1e-5, 0.03, 100)
    ws = {"a": rng.normal(size=(100, 3, 6)), "b": rng.normal(size=(100, 7, 1))}

    def train(w, rate):
        def loss(w, x, y):
            return squared_error([w["a"], w["b"]], x, y)

        state = trained(loss, w, fn.adam(rate), xs, ys)
        return state.weights | {"loss": state.loss}

    found = fn.compiled(lambda ws, rates: fn.mapcar(train, ws, rates), ws, rates)(ws, rates)
    assert found["loss"][-10:].max() < 0.1 < found["loss"][:10].min()
    alone = fn.compiled(train, {key: x[0] for key, x in ws.items()}, 0.1)
    for i in (0, 57, 99):
        assert_allclose(found["a"][i], alone({key: x[i] for key, x in ws.items()}, rates[i])["a"])


def test_a_character_level_gru_trains_through_fit_on_sequences_of_200():
    text = "the cat sat on the mat, and the rat ran at the bat. " * 40
    letters, ids = np.unique(list(text), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(ids, 201)[::29]

    def model(w):
        def cell(h, letter):
            reset, keep, new = np.split(w["letters"][letter], 3)
            keep = fn.sigmoid(keep + h @ w["keep"])
            new = np.tanh(new + (fn.sigmoid(reset + h @ w["reset"]) * h) @ w["new"])
            return keep * h + (1 - keep) * new

        return lambda sequence: fn.softmax(fn.scan(cell, np.zeros(32), sequence) @ w["out"])

    rng, n = np.random.default_rng(0), len(letters)
    shapes = dict.fromkeys(["keep", "reset", "new"], (32, 32)) | {
        "letters": (n, 96),
        "out": (32, n),
    }
    start = {key: rng.normal(0, 0.2, shape).astype(np.float32) for key, shape in shapes.items()}
    x, y = windows[:, :-1], windows[:, 1:]
    options = {"loss": fn.cross_entropy, "optimizer": fn.adam(0.02), "validation": (x, y)}
    result = fn.fit(model, start, x, y, epochs=60, **options)
    assert np.mean(result.predict(x).argmax(axis=-1) == y) > 0.98
    assert result.validation_losses[-1] < 0.05


def test_least_squares_finds_an_epidemics_rates_through_2000_turns():
    def slopes(u, rates):
        caught, cured = rates["catch"] * u[0] * u[1], rates["cure"] * u[1]
        return np.array([-caught, caught - cured])

    def model(rates):
        def turn(u, _, dt=0.05):
            a = slopes(u, rates)
            b = slopes(u + dt / 2 * a, rates)
            c = slopes(u + dt / 2 * b, rates)
            return u + dt / 6 * (a + 2 * b + 2 * c + slopes(u + dt * c, rates))

        ill = fn.scan(turn, np.array([0.99, 0.01]), range(2000))[:, 1]
        return lambda day: ill[20 * day - 1]

    truth, days = {"catch": 0.3, "cure": 0.1}, np.arange(101)
    ill = odeint(lambda u, t: slopes(u, truth), [0.99, 0.01], days, rtol=1e-11, atol=1e-12)[:, 1]
    result = fn.least_squares(model, {"catch": 0.5, "cure": 0.2}, days[1:], ill[1:])
    assert_allclose(list(result.weights.values()), [0.3, 0.1], rtol=1e-6)
