"""Loops and branches, and their gradients, in files that take any number of rows."""

import random

import numpy as np
import pytest

import funcnet as fn
from funcnet.symbolic.trees import leaves
from tests.export.running import SUFFIXES, assert_same, exported, over_rows
from tests.generated import cases

pytestmark = pytest.mark.parametrize("suffix", SUFFIXES)

W = np.random.default_rng(0).normal(size=(3, 3))
XS = np.random.default_rng(1).normal(size=(4, 3))


def halved(v):
    return fn.until(lambda v: v @ v < 0.5, lambda v: v / 2, v, max_steps=12)


def looping(rng, depth=2):
    """A random closure from three numbers to three, of loops and branches within each other."""
    if not depth:
        return rng.choice([lambda v: np.tanh(v @ W), np.sin, lambda v: v[::-1] * v[np.argmax(v)]])
    f, g, turns = looping(rng, depth - 1), looping(rng, depth - 1), rng.randrange(4)
    return rng.choice(
        [
            lambda v: fn.fold(lambda h, x: f(np.tanh(h + x)) + v, v, XS[:turns]),
            lambda v: fn.fold(lambda h, x: np.tanh(f(h) * x), XS[0], v),
            lambda v: fn.fold(lambda s, i: (s[1], np.cos(f(s[0]) + i)), (v, -v), range(turns))[0],
            lambda v: fn.scan(lambda h, x: np.tanh(f(h) - x), v, XS).mean(axis=0),
            lambda v: halved(3 * np.tanh(f(v))),
            lambda v: fn.until(
                lambda s: s[1] > v[0], lambda s: (f(s[0]), s[1] + 2), (v, -1.0), max_steps=9
            )[0],
            lambda v: f(v) if v[0] > 0 else g(v),
        ]
    )


@cases(12)
def test_generated_loops_and_their_gradients_agree(suffix, seed):
    f = looping(random.Random(seed))
    both = fn.quote(fn.value_and_gradient(lambda v: f(v) @ W[0]), XS[0])
    assert_same(exported(suffix, both)(XS[1]), both(XS[1]), 1e-9)
    run, wanted = (
        over_rows(suffix, both, XS[0]),
        list(map(np.array, zip(*map(both, XS), strict=True))),
    )
    for count in (0, 1, 4):
        assert_same(run(XS[:count]), [x[:count] for x in wanted], 1e-9)


def test_running_out_is_an_error(suffix):
    run = over_rows(suffix, halved, XS[0])
    assert_same(run(np.array([[4.0, 0, 0], [0, 0.1, 0]])), np.array([[0.5, 0, 0], [0, 0.1, 0]]))
    with pytest.raises(Exception, match="done within 12 steps"):
        run(np.array([[4.0, 0, 0], [1e9, 0, 0]]))


def test_a_path_that_is_not_taken_raises_nothing(suffix):
    run = over_rows(suffix, lambda i: (W[0] + i)[i] if i < 3 else halved(W[1] + i - i)[0], 0.0)
    assert_same(run(np.array([1.0, 7.0])), np.array([W[0, 1] + 1, halved(W[1])[0]]))


def test_training_is_a_loop_like_any_other(suffix):
    def loss(w, x):
        return np.sum(fn.dropout(0.5)(x @ w) ** 2)

    def train(w):
        step, start = fn.make_step(loss, w, fn.adam(0.1))
        return fn.fold(step, start, XS).weights

    assert_same(exported(suffix, train, W)(W), leaves(train(W)), 1e-9)
