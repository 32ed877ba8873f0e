import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import funcnet as fn
from tests.export.running import SUFFIXES, exported
from tests.generated import cases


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


@cases(12)
def test_no_two_draws_on_a_path_are_the_same(seed):
    rng = random.Random(seed)
    counts = [rng.randrange(3) for _ in range(4)]

    def f(w):
        def branches(x):
            found = [fn.noise() for _ in range(counts[0] + 1 if x > 0 else counts[1])]
            found += [fn.noise() for _ in range(counts[2] if x > 1 else counts[3])]
            return np.array([*found, *[0.0] * (5 - len(found))])

        draws = np.concatenate([np.ravel(fn.mapcar(branches, w[:1] + shift)), fn.noise(1)])
        return -np.sum(w * fn.stop_gradient(np.append(draws, [fn.noise(), fn.noise()])))

    for shift in (-0.5, 0.5, 1.5):  # noqa: B007
        step, start = fn.make_step(f, np.zeros(8), fn.sgd(1))
        draws = [x for x in step(start).weights if x]
        assert len(set(draws)) == len(draws) >= 3


def test_a_draw_after_a_branch_is_not_one_from_within_it():
    def f(w):
        within = fn.mapcar(lambda x: fn.noise() if x == 0 else 0.0, w[:1])
        after = fn.mapcar(lambda _: fn.noise(), w[:1])
        return -np.sum(w * np.concatenate([within, after]))

    step, start = fn.make_step(f, np.zeros(2), fn.sgd(1))
    assert len(set(step(start).weights) - {0}) == 2


@pytest.mark.parametrize(("draw", "name"), [(fn.uniform, "uniform"), (fn.normal, "norm")])
def test_neighbouring_keys_give_unrelated_numbers(draw, name):
    keys = [lambda k: k, lambda k: k + 1 + 10**6, lambda k: (k,) * 2, lambda k: (0, k + 1, 0)]
    keys += [lambda k: (k, -1), lambda k: (k + 1, -1), lambda k: (-1, k), lambda k: (k, -1, 0)]
    keys += [lambda k: (k, -2), lambda k: -1 - k, lambda k: (k + 1) << 32]
    samples = np.array([fn.mapcar(lambda k, key=key: draw(key(k)), range(40_000)) for key in keys])
    assert min(stats.kstest(row, name).pvalue for row in samples) > 1e-3
    for power in (1, 2):
        assert abs(np.corrcoef(samples**power) - np.eye(len(keys))).max() < 0.02
    shaped = np.array([draw(key, 40_000) for key in (0, 1, (0, 0), (0, 1), (1, 0))])
    assert abs(np.corrcoef([*shaped[:, 1:], *shaped[:, :-1]]) - np.eye(10)).max() < 0.02


def test_uniform_numbers_have_53_random_bits():
    bits = (fn.uniform(0, 10_000) * 2**53).astype(int)[:, None] >> np.arange(54) & 1
    assert_allclose(bits.mean(axis=0), [*[0.5] * 53, 0], atol=0.02)


def test_the_numbers_are_the_same_plain_traced_native_and_exported():
    def f(seed):
        walk = fn.scan(lambda _, turn: fn.normal((seed, turn), 2), np.zeros(2), range(3))
        return fn.uniform((-1, seed), (2, 3)), walk

    ways = [fn.quote(f, 0), fn.compiled(f, 0), *(exported(suffix, f, 0) for suffix in SUFFIXES)]
    for way in ways:
        assert_array_equal(way(7)[0], f(7)[0], strict=True)
        assert_allclose(way(7)[1], f(7)[1], rtol=1e-14, strict=True)


@pytest.mark.parametrize("key", [0.5, "seed", (1, np.arange(2)), np.arange(3), 2**64, None])
def test_a_key_is_whole_numbers(key):
    with pytest.raises((ValueError, TypeError), match="whole number"):
        fn.normal(key)


def test_an_option_is_priced_as_by_black_and_scholes():
    def price(volatility, paths=200_000, turns=10):
        def turn(logs, k):
            shocks = volatility * turns**-0.5 * fn.normal((0, k), paths)
            return logs + (0.05 - volatility**2 / 2) / turns + shocks

        ends = 100 * np.exp(fn.fold(turn, np.zeros(paths), range(turns)))
        return np.exp(-0.05) * np.mean(np.maximum(ends - 100, 0))

    value, slope = fn.compiled(fn.value_and_gradient(price), 0.2)(0.2)
    wanted = 100 * (stats.norm.cdf(0.35) - np.exp(-0.05) * stats.norm.cdf(0.15))
    assert value == pytest.approx(wanted, abs=0.1)  # three standard errors
    assert slope == pytest.approx(100 * stats.norm.pdf(0.35), abs=0.5)
    assert value == pytest.approx(price(0.2), rel=1e-12)
