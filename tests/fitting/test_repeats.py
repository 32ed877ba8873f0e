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
from funcnet.native.plan.schedule import program
from funcnet.native.run.threads import in_parallel

X, Y = fn.spiral(90)
NET, START = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, 5, 3])


def stream(start=START, x=X):
    return fn.training(NET, start, x, Y, loss=fn.cross_entropy)


def test_a_change_between_quotes_is_seen():
    scale = np.array([1.0, 2.0])

    def f(x):
        return x * scale

    assert_array_equal(fn.quote(f, 1.0)(3.0), [3, 6])
    scale[1] = 5
    assert_array_equal(fn.quote(f, 1.0)(3.0), [3, 15])


def by_iterator(step):
    factors = itertools.count(2, step).__next__
    return lambda x: x * factors()


def by_variable(step):
    factor = 2

    def f(x):
        nonlocal factor
        factor = factor + step
        return x * (factor - step)

    return f


def by_list(step):
    factors = [2 + step, 2 + step, 2 + step, 2]
    return lambda x: x * factors.pop()


def by_array(step):
    factor = np.array([2.0])

    def f(x):
        y, same = x * factor[0], factor
        same += step
        return y

    return f


@pytest.mark.parametrize("make", [by_iterator, by_variable, by_list, by_array])
def test_a_function_that_changes_is_refused_though_it_begins_like_a_familiar_one(make):
    assert fn.quote(lambda x: x * 2, 1.0)(3.0) == 6
    with pytest.raises(fn.TraceError, match="changes as it runs"):
        fn.quote(make(1), 1.0)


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
    "copied",
    [
        copy.copy,
        dataclasses.replace,
        lambda state: pickle.loads(pickle.dumps(state)),
        lambda state: fn.State(**vars(state)),
    ],
)
def test_a_streamed_state_that_is_read_late_is_that_of_its_own_epoch(copied):
    states = list(take(2000, stream()))
    wanted = fn.fit(NET, START, X, Y, loss=fn.cross_entropy, epochs=40).state
    np.testing.assert_equal(dataclasses.asdict(copied(states[39])), dataclasses.asdict(wanted))
    assert b"_LazyState" not in pickle.dumps(states[0])
    with pytest.raises(dataclasses.FrozenInstanceError):
        states[1].note = "mine"


def test_a_streamed_state_unpacks_its_arrays_once_and_keeps_its_class():
    kind = type(state := next(stream()))
    assert state.weights is state.weights
    assert type(state) is kind
    assert vars(state).keys() == {field.name for field in dataclasses.fields(fn.State)}
    assert not hasattr(state, "wieghts")


@pytest.mark.parametrize("place", [0, 1])
def test_an_array_of_weights_may_be_empty(place):
    weights = [np.zeros(2)]
    weights.insert(place, np.zeros(0))
    found = fn.fit(lambda w: fn.make_neuron(np.concatenate(w)), weights, X, Y, epochs=3)
    assert found.weights[place].shape == (0,)
    assert_allclose(found.losses, fn.fit(fn.make_neuron, np.zeros(2), X, Y, epochs=3).losses)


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
    in_parallel(taken.extend, range(10_000), 3)
    assert sorted(taken) == list(range(10_000))
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda items: [1 / (i - 5000) for i in items], range(10**12), 3)


def test_changing_the_data_between_states_has_no_effect():
    x, held_out = X.copy(), X.copy()
    states = fn.training(NET, START, x, Y, loss=fn.cross_entropy, validation=(held_out, Y))
    next(states)
    x[:] = held_out[:] = 0
    wanted = fn.fit(NET, START, X, Y, loss=fn.cross_entropy, validation=(X, Y), epochs=3001)
    *_, last = take(3000, states)
    assert (last.loss, last.validation_loss) == (wanted.losses[-1], wanted.validation_losses[-1])


def test_a_state_keeps_its_seed_unless_another_is_given():
    def trained(start, **seed):
        return fn.fit(NET, start, X, Y, loss=fn.cross_entropy, epochs=1, **seed).state

    state = trained(START, seed=7)
    assert [trained(state).seed, trained(state, seed=0).seed, trained(START).seed] == [7, 0, 0]
