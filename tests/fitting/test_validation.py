"""The validation loss is that of all the rows, in the memory of a few."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn

RNG = np.random.default_rng(0)


def root_mean_square(predicted, expected):
    return np.sqrt(np.mean((predicted - expected) ** 2))


@pytest.mark.parametrize("shape", [(3001, 784), (40_001, 2), (40_001, 60), (9, 2)], ids=str)
def test_the_loss_is_called_once_on_every_row(shape):
    x, y = RNG.normal(size=shape), np.linspace(0, 3, shape[0]) ** 4
    options = {"loss": root_mean_square, "validation": (x, y)}
    states = fn.training(fn.make_neuron, np.zeros(shape[1]), x[:8], y[:8] + 1, **options)
    for _, state in zip(range(40), states, strict=False):
        assert_allclose(state.validation_loss, root_mean_square(x @ state.weights, y), rtol=1e-11)


@pytest.mark.parametrize("rows", [10, 3000])
def test_a_sure_mistake_costs_a_finite_loss(rows):
    start = [np.vstack([np.full((784, 2), [1.0, -1.0]), [0, 0]])]
    x, y = np.ones((rows, 784)), np.ones(rows)
    options = {"loss": fn.cross_entropy, "optimizer": fn.sgd(0), "validation": (x, y)}
    result = fn.fit(fn.network(fn.softmax), start, x[:2], y[:2], epochs=1, **options)
    assert_allclose(result.validation_losses, 2 * 784)


def test_parts_are_sized_by_the_models_widest_array():
    def model(w):
        return lambda x: np.sum(np.tanh(x[:, None] * w["a"]) @ w["b"])

    start = {"a": RNG.normal(size=256), "b": RNG.normal(size=(256, 256)) / 256}
    x, y = RNG.normal(size=(1400, 32)), np.zeros(1400)  # all the rows' tanh would take 92 MB
    tracemalloc.start()
    result = fn.fit(model, start, x[:2], y[:2], epochs=1, validation=(x, y))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
    totals = result.weights["b"].sum(axis=1)
    predicted = [np.sum(np.tanh(row[:, None] * result.weights["a"]) @ totals) for row in x]
    assert_allclose(result.validation_losses, np.mean(np.square(predicted)))


def test_a_state_is_judged_afresh_on_other_rows():
    def train(start, target, **options):
        return fn.fit(fn.make_neuron, start, [[1]], [9], validation=([[1]], [target]), **options)

    first = train([0.0], 0, epochs=3)
    assert train(first.state, 9, epochs=20, patience=5).state.best_epoch == 23
