"""What `fit` and `training` compute, against plain NumPy."""

import io
import math
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toolz import compose_left, nth, take

import funcnet as fn
from funcnet.fitting.epochs import batches
from funcnet.native.plan.schedule import program
from funcnet.symbolic.trees import leaves

X, Y = fn.rectangles(50)
START = np.array([0.98, -0.08, 0.27, 0.01])


def whole_batch(epochs, **options):
    return fn.fit(fn.make_neuron, START, X, Y, epochs=epochs, batch_size=None, **options)


def slope(w, sample_weight=1.0):
    return 2 * X.T @ (sample_weight * (X @ w - Y)) / np.sum(sample_weight * np.ones(len(X)))


def test_adam_is_adamw_as_published():
    w, m, v = START, 0, 0
    for t in range(1, 21):
        m, v = 0.9 * m + 0.1 * slope(w), 0.999 * v + 0.001 * slope(w) ** 2
        w = w - 0.1 / t * (m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8) + 0.3 * w)
    optimizer = fn.adam(lambda step: 0.1 / step, weight_decay=0.3)
    assert_allclose(whole_batch(20, optimizer=optimizer).weights, w, rtol=1e-10)


def test_momentum_penalty_clip_and_sample_weights():
    w, velocity, sample_weight = START, 0, np.arange(50.0)
    for _ in range(20):
        g = slope(w, sample_weight) + 0.2 * w
        velocity = 0.5 * velocity + g * min(1, 0.2 / np.linalg.norm(g))
        w = w - 0.1 * velocity
    options = {"penalty": lambda w: 0.1 * w @ w, "clip": 0.2, "sample_weight": sample_weight}
    result = whole_batch(20, optimizer=fn.sgd(0.1, momentum=0.5), **options)
    assert_allclose(result.weights, w, rtol=1e-10)


def test_a_users_own_optimizer_and_loss():
    halving = fn.Optimizer(np.ones_like, lambda w, g, size, step: (w - size * g, size / 2))
    result = whole_batch(2, optimizer=halving, loss=lambda p, t: np.mean((p - t) ** 2) / 4)
    first = START - slope(START) / 4
    assert_allclose(result.weights, first - slope(first) / 8)


@pytest.mark.parametrize(("rows", "size"), [(50, 7), (64, 32), (20_000, 999), (2, 1)])
def test_every_row_takes_part_in_every_epoch_in_a_new_order(rows, size):
    following = batches(rows, size, seed=0, epoch=0)
    epochs = [following(math.ceil(rows / size)).flatten()[:rows] for _ in range(8)]
    assert_array_equal(np.sort(epochs), [range(rows)] * 8)
    assert len({tuple(order) for order in epochs}) >= min(8, rows)


def test_the_shuffle_is_fisher_and_yates_on_the_words_of_numpys_generator():
    words = np.random.SFC64([3, 0]).random_raw((2, 56)).tolist()
    for found, own in zip(batches(50, 7, seed=3, epoch=0)(16).reshape(2, 56), words, strict=True):
        order = list(range(50))
        for i in range(50):
            j = own[i] * (i + 1) >> 64
            order[i], order[j] = order[j], order[i]
        assert found.tolist() == order + order[:6]


def test_minibatches_step_on_the_rows_drawn():
    w = START
    for rows in batches(50, 7, seed=3, epoch=0)(16):
        w = w - 0.1 * 2 * X[rows].T @ (X[rows] @ w - Y[rows]) / 7
    result = fn.fit(fn.make_neuron, START, X, Y, epochs=2, batch_size=7, seed=3, optimizer=fn.sgd())
    assert_allclose(result.weights, w)


@pytest.mark.parametrize(
    ("patience", "best", "epochs"), [(10, 2, 4), (1, 2, 3), (None, 4, 4)], ids=str
)
def test_patience_gives_the_best_weights_and_the_last_state(patience, best, epochs):
    def model(w):  # the weight counts the epochs, and the loss is 4, 1, 2, 3
        return lambda x: np.sum(np.array([4, 1, 2, 3]) * (w == np.arange(1, 5))) + 0 * w

    counting = fn.Optimizer(lambda w: (), lambda w, g, memory, step: (w + 1, memory))
    options = {"loss": fn.mean_absolute_error, "optimizer": counting, "validation": ([0], [0])}
    result = fn.fit(model, 0.0, [0], [0], epochs=4, patience=patience, **options)
    assert result.validation_losses.tolist() == [4, 1, 2, 3][:epochs]
    assert (result.weights, result.state.weights) == (best, epochs)
    assert result.predict(0) == [4, 1, 2, 3][best - 1]


def dropping(*args, **options):
    net = fn.network(compose_left(fn.relu, fn.dropout(0.3)), fn.softmax)
    return fn.fit(net, *args, *fn.spiral(100), loss=fn.cross_entropy, **options)


@pytest.mark.parametrize("options", [{}, {"validation": fn.spiral(30, seed=1), "patience": 50}])
def test_going_on_from_a_saved_state_changes_no_bit(tmp_path, options):
    start = fn.random_weights([2, 16, 3], dtype=np.float32)
    fn.save(tmp_path / "state.npz", dropping(start, epochs=3, seed=5, **options).state)
    resumed = dropping(fn.load(tmp_path / "state.npz"), epochs=4, **options)
    straight = dropping(start, epochs=7, seed=5, **options)
    assert_array_equal(resumed.losses, straight.losses[3:])
    for a, b in zip(*(leaves(vars(x.state)) for x in (resumed, straight)), strict=True):
        assert_array_equal(a, b)


def test_the_stream_gives_the_states_of_fit_and_they_stay_as_they_were():
    states = list(take(40, fn.training(fn.make_neuron, START, X, Y)))
    result = fn.fit(fn.make_neuron, START, X, Y, epochs=30)
    assert_array_equal(states[29].weights, result.weights)
    assert_array_equal([state.loss for state in states[:30]], result.losses)
    assert_array_equal(
        nth(9, fn.training(fn.make_neuron, states[29], X, Y)).weights, states[39].weights
    )
    assert states[0].weights.flags.owndata  # so that keeping one state keeps no others
    with pytest.raises(ValueError, match="read-only"):
        states[0].weights[0] = 1


def test_dropout_masks_at_its_rate_while_training_and_never_after():
    def model(w):
        return lambda x: np.mean(fn.dropout(0.25)(w * x) == 0) + 0 * w

    x, options = np.ones((8, 500)), {"loss": fn.mean_absolute_error, "epochs": 20}
    result = fn.fit(model, 1.0, x, np.zeros(8), validation=(x, np.zeros(8)), **options)
    assert_allclose(result.losses, 0.25, atol=0.03)
    assert len(set(result.losses)) > 12
    assert not result.validation_losses.any()
    assert not result.predict(x).any()


def test_each_dropout_layer_row_and_seed_has_its_own_mask():
    drop = fn.dropout(0.5)

    def model(w):
        return lambda x: drop(w * x) * drop(w * x)

    def spread(predicted, expected):  # 4 survives a quarter of the time, if all masks differ
        return np.mean(predicted) + np.mean(np.var(predicted, axis=0))

    x, options = np.ones((200, 200)), {"loss": spread, "batch_size": None, "epochs": 1}
    losses = [fn.fit(model, 1.0, x, x, seed=seed, **options).losses[0] for seed in (0, 1)]
    assert_allclose(losses, 1 + 3, rtol=0.05)
    assert losses[0] != losses[1]


def test_dropout_keeps_the_mean():
    def model(w):
        return lambda x: np.mean(fn.dropout(0.75)(w * x))

    result = fn.fit(model, 0.0, np.ones((32, 1000)), np.ones(32), epochs=50, optimizer=fn.sgd())
    assert_allclose(result.weights, 1, atol=0.02)


def test_what_a_closure_captured_is_read_afresh_by_each_fit_and_fixed_in_predict():
    scale = np.ones(1)

    def factory(k):
        return lambda w: lambda x: k * w * x * scale[:1].sum() * (x * scale)[0]

    def weight(model):
        return fn.fit(model, 0.0, [1], [1], epochs=200, optimizer=fn.sgd(0.05))

    one, two = factory(1), factory(2)
    first, second = weight(one), weight(two)
    scale[0] = 2
    assert_allclose([first.weights, second.weights, weight(one).weights], [1, 0.5, 0.25], 1e-6)
    assert_allclose(first.predict(1), 1, 1e-6)


def test_another_rate_seed_or_row_count_compiles_nothing():
    def train(rate, seed, rows):
        x, y = fn.spiral(rows)
        options = {"loss": fn.cross_entropy, "optimizer": fn.adam(rate), "seed": seed}
        net, start = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, 5, 3], seed=seed)
        fn.fit(net, start, x, y, epochs=2, **options)
        return program.cache_info().misses

    assert train(0.01, 0, 100) == train(0.1, 0, 100) == train(1, 7, 100) == train(0.01, 0, 777)


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(False, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_a_bar_shows_only_to_someone_watching(monkeypatch, terminal, progress, shown):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("funcnet.fitting.fit._LONG", 0)
    whole_batch(30, progress=progress)
    assert ("30/30" in screen.getvalue()) == bool(screen.getvalue()) == shown


def test_a_large_step_starts_on_the_evaluator_and_goes_on_natively(monkeypatch):
    def train(start, epochs):
        return fn.fit(fn.make_neuron, start, X, Y, epochs=epochs)

    native = train(START.tolist(), 70)
    monkeypatch.setattr("funcnet.fitting.epochs.evaluated_steps", lambda step: 100)
    mixed = train(START.tolist(), 70)
    assert_allclose(mixed.losses, native.losses, rtol=1e-9)
    assert train(train(START.tolist(), 20).state, 50).weights == mixed.weights


def test_memory_grows_only_by_the_loss_curves():
    whole_batch(1, validation=(X, Y))
    tracemalloc.start()
    result = whole_batch(200_000, validation=(X, Y))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < result.losses.nbytes + result.validation_losses.nbytes + 12e6


def test_clipping_measures_all_the_arrays_together():
    def model(w):
        return lambda x: 3 * w[0] + 4 * w[1]

    options = {"loss": lambda p, t: np.mean(p), "optimizer": fn.sgd(1), "clip": 1}
    assert_allclose(fn.fit(model, [0, 0], [0], [0], epochs=1, **options).weights, [-0.6, -0.8])


def test_a_tie_is_no_new_best():
    result = whole_batch(50, optimizer=fn.sgd(0), validation=(X, Y), patience=3)
    assert (result.state.best_epoch, result.state.epoch) == (1, 4)
