"""Models as users write them, trained by `fit`."""

from functools import reduce
from operator import add, mul

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toolz import compose_left, juxt

import funcnet as fn
from tests.data import FASHION, fashion

needs_fashion = pytest.mark.skipif(not FASHION.exists(), reason="needs dataset-fashion-mnist")
CLASSIFY = {"loss": fn.cross_entropy, "optimizer": fn.adam(0.02)}


def test_a_neuron_of_reduce_map_and_operator():
    def neuron(ws):
        return lambda xs: reduce(add, map(mul, xs, ws))

    x, y = fn.rectangles(500)
    result = fn.fit(neuron, [0.98, -0.08, 0.27, 0.01], x.tolist(), y.tolist(), epochs=400)
    assert_allclose(result.weights, 0.25, atol=1e-3)


def test_a_network_of_separate_neurons():
    def model(layers):
        hidden = juxt(fn.make_neuron(**p, activation=fn.tanh) for p in layers[0])
        scores = juxt(fn.make_neuron(**p) for p in layers[1])
        return compose_left(hidden, scores, fn.softmax)

    rng = np.random.default_rng(0)
    start = [
        [{"weights": rng.normal(size=n).tolist(), "bias": 0.0} for _ in range(m)]
        for n, m in [(4, 8), (8, 3)]
    ]
    x = rng.normal(size=(300, 4))
    y = x[:, :3].argmax(axis=1)
    assert fn.accuracy(fn.fit(model, start, x, y, epochs=60, **CLASSIFY).predict(x), y) > 0.97


def test_a_recurrent_network_over_fifty_steps():
    def model(w):
        def cell(h, x):
            return np.tanh(h @ w["h"] + x * w["x"])

        return lambda xs: reduce(cell, xs, np.zeros(8)) @ w["out"]

    rng = np.random.default_rng(0)
    start = {"h": np.eye(8) * 0.9, "x": rng.normal(size=8) / 10, "out": rng.normal(size=8)}
    x = rng.normal(size=(256, 50))
    y = x.sum(axis=1) / 20
    result = fn.fit(model, start, x, y, epochs=100, optimizer=fn.adam(0.003))
    assert fn.mean_squared_error(result.predict(x), y) < y.var() / 20


def test_an_embedding_with_an_attention_head():
    def model(w):
        def attend(tokens):
            e = w["table"][tokens]
            q, k, v = e @ w["q"], e @ w["k"], e @ w["v"]
            return fn.softmax((fn.softmax(q @ k.T / 4) @ v).mean(axis=0) @ w["out"])

        return attend

    rng = np.random.default_rng(0)
    shapes = {"table": (10, 16), "q": (16, 16), "k": (16, 16), "v": (16, 16), "out": (16, 10)}
    start = {name: rng.normal(size=shape) / 4 for name, shape in shapes.items()}
    x = rng.integers(10, size=(1200, 6))
    y = x.max(axis=1)
    result = fn.fit(model, start, x[:1000], y[:1000], epochs=30, **CLASSIFY)
    assert fn.accuracy(result.predict(x[1000:]), y[1000:]) > 0.97


def test_an_autoencoder_with_tied_weights():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 9))
    start = rng.normal(size=(9, 2)) / 3
    result = fn.fit(lambda w: lambda x: x @ w @ w.T, start, x, x, epochs=900)
    assert_allclose(result.predict(x), x, atol=0.01)


def test_a_closure_that_calls_gradient_solves_a_differential_equation():
    def solution(w):
        return lambda t: 1 + t * fn.network(fn.tanh, fn.identity)(w)(t)[0]

    def residual(w):
        return lambda t: fn.gradient(solution(w))(t) + solution(w)(t)

    t, start = np.linspace(0, 2, 40), fn.random_weights([1, 8, 1])
    result = fn.fit(residual, start, t, 0 * t, epochs=3000, optimizer=fn.adam(0.01))
    assert_allclose(fn.mapcar(solution(result.weights), t), np.exp(-t), atol=0.005)


def fashion_accuracy(model, start, epochs, shape):
    (x, y), (test_x, test_y) = fashion("train"), fashion("t10k")
    options = {"loss": fn.cross_entropy, "batch_size": 64, "epochs": epochs}
    result = fn.fit(model, start, x.reshape(-1, *shape), y, **options)
    return fn.accuracy(result.predict(test_x.reshape(-1, *shape)), test_y)


@needs_fashion
def test_a_dense_network_on_fashion():
    start = fn.random_weights([784, 128, 10], dtype=np.float32)
    assert fashion_accuracy(fn.network(fn.relu, fn.softmax), start, 10, [784]) >= 0.87


@needs_fashion
def test_a_convolutional_network_on_fashion():
    def model(w):
        blocks = [(fn.windows(3), fn.make_layer(m, fn.relu), fn.max_pool(2)) for m in w[:2]]
        return compose_left(*blocks[0], *blocks[1], np.ravel, fn.make_layer(w[2], fn.softmax))

    sizes = [9, 16], [9 * 16, 32], [5 * 5 * 32, 10]
    start = [fn.random_weights(pair, dtype=np.float32)[0] for pair in sizes]
    assert fashion_accuracy(model, start, 5, [28, 28, 1]) >= 0.87
