import numpy as np
import pytest
from scipy import stats

import funcnet as fn


def drawn(run, f, shape, *, seed=0, steps=0):
    """What `f` gives inside a step: at a rate of 1, the weights move by just that."""
    step, start = fn.make_step(lambda w: -np.sum(w * f()), np.zeros(shape), fn.sgd(1), seed=seed)
    return run(lambda w: step(start._replace(weights=w, steps=steps)).weights, np.zeros(shape))


def test_it_is_standard_normal_and_apart_for_each_row_use_turn_and_step(run):
    def f():
        rows = fn.mapcar(lambda _: fn.noise(4000), np.zeros(2))
        turns = fn.scan(lambda *_: fn.noise(4000), np.zeros(4000), range(2))
        return np.concatenate([rows, turns, np.stack([fn.noise(4000), fn.noise(4000)])])

    options = {}, {"steps": 1}, {"seed": 1}
    samples = np.concatenate([drawn(run, f, (6, 4000), **each) for each in options])
    assert stats.kstest(samples.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(samples) - np.eye(18)).max() < 0.07
    assert np.array_equal(drawn(run, f, (6, 4000)), samples[:6])


def test_it_is_zero_outside_training_and_resuming_changes_no_bit():
    def trained(start, epochs):
        options = {"epochs": epochs, "batch_size": 4, "seed": 3, "validation": (x, x)}
        return fn.fit(lambda w: lambda x: w * (x + fn.noise()), start, x, x, **options)

    x = np.arange(10.0)
    whole, resumed = trained(1.0, 5), trained(trained(1.0, 2).state, 3)
    assert whole.weights == resumed.weights != 1
    assert np.array_equal(whole.losses[2:], resumed.losses)
    assert whole.losses.mean() > 0.3
    assert whole.predict(x) == pytest.approx(whole.weights * x)
    assert whole.validation_losses[-1] == pytest.approx(np.mean((whole.weights * x - x) ** 2))
    assert np.array_equal(fn.noise((2, 3)), np.zeros((2, 3)))
