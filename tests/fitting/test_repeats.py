"""What is kept from one call to the next saves time, and changes no result."""

import copy
import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toolz import take

import funcnet as fn
from funcnet.native.program import program
from funcnet.native.threads import side_by_side

X, Y = fn.spiral(90)
NET, START = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, 5, 3])


def stream(start=START, x=X):
    return fn.training(NET, start, x, Y, loss=fn.cross_entropy)


def test_a_familiar_function_is_traced_once_and_a_change_is_still_seen():
    calls, scale = [], np.array([1.0, 2.0])

    def f(x):
        calls.append(x)
        return x * scale

    fn.quote(f, 1.0)
    calls.clear()
    assert_array_equal(fn.quote(f, 1.0)(3.0), [3, 6])
    assert len(calls) == 1
    scale[1] = 5
    assert_array_equal(fn.quote(f, 1.0)(3.0), [3, 15])


def test_a_function_that_changes_is_refused_though_it_begins_like_a_familiar_one():
    def scaling(factors):
        return lambda x: x * next(factors)

    rng = np.random.default_rng(0)
    fn.quote(scaling(itertools.repeat(2)), 1.0)
    for factors in (itertools.count(2), (2 + 0 * rng.random() for _ in range(9))):
        with pytest.raises(fn.TraceError, match="draws random numbers or changes"):
            fn.quote(scaling(factors), 1.0)


def test_an_arena_that_was_left_full_of_nan_serves_the_next_fit():
    def trained(rate):
        return fn.fit(fn.make_neuron, [0.0, 0.0], X, Y, epochs=200, optimizer=fn.sgd(rate)).weights

    first = trained(0.1)
    with pytest.raises(fn.DivergenceError):
        trained(1e9)
    assert trained(0.1) == first


def test_streams_that_take_turns_keep_to_their_own_arenas():
    alone = [[state.loss for state in take(300, stream(x=x))] for x in (X, -X)]
    together = take(300, zip(stream(x=X), stream(x=-X), strict=True))
    assert_array_equal(np.transpose([(a.loss, b.loss) for a, b in together]), alone)


@pytest.mark.parametrize(
    "copied", [copy.copy, dataclasses.replace, lambda state: pickle.loads(pickle.dumps(state))]
)
def test_a_streamed_state_that_is_read_late_is_that_of_its_own_epoch(copied):
    states = list(take(2000, stream()))
    wanted = fn.fit(NET, START, X, Y, loss=fn.cross_entropy, epochs=40).state
    np.testing.assert_equal(dataclasses.asdict(copied(states[39])), dataclasses.asdict(wanted))
    assert b"_Packed" not in pickle.dumps(states[0])


def test_curves_of_like_lengths_share_their_code_and_count_only_their_own_rows():
    def line(rows):
        t = np.linspace(0, 1, rows)
        y = 2 * t + np.cos(50 * t)
        found = fn.least_squares(lambda w: lambda t: w[0] * t + w[1], np.zeros(2), t, y)
        weights, covariance = np.polyfit(t, y, 1, cov=True)
        assert_allclose(found.weights, weights, 1e-9)
        assert_allclose(found.covariance, covariance, 1e-9)
        return program.cache_info().misses

    assert len({line(rows) for rows in (97, 100, 111, 112)}) == 1


def test_threads_take_each_item_once_and_an_error_in_any_is_raised():
    taken = []
    side_by_side(taken.extend, range(10_000), 3)
    assert sorted(taken) == list(range(10_000))
    with pytest.raises(ZeroDivisionError):
        side_by_side(lambda items: [1 / (i - 5000) for i in items], range(10**12), 3)
