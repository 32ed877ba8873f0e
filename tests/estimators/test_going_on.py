"""Validation, warm starts and `partial_fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPRegressor

from funcnet.estimators import NetClassifier, NetRegressor
from tests.data import SHARED

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(120, 4))
Y, LABELS = np.sin(X[:, 0]), X[:, :3].argmax(axis=1)
SMALL = {"hidden_layer_sizes": 6, "random_state": 0}


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("y", [-Y, 1000 * Y + 5000], ids=["opposite", "larger"])
def test_a_warm_start_learns_new_data(early_stopping, y):
    options = {"early_stopping": early_stopping, "learning_rate_init": 0.01, "random_state": 0}
    net = NetRegressor(warm_start=True, batch_size=20, **options)
    assert net.fit(X, Y).fit(X, y).score(X, y) > 0.9


def test_a_warm_start_goes_on_from_its_predictions_and_sees_a_column_come_alive():
    net = NetRegressor(warm_start=True, random_state=0).fit(X * [0, 1, 1, 1], X[:, 1])
    before = net.predict(X)
    assert_allclose(net.set_params(learning_rate_init=1e-12).fit(X, Y).predict(X), before, 0, 1e-6)
    assert net.set_params(learning_rate_init=0.01).fit(X, Y).score(X, Y) > 0.9


@pytest.mark.parametrize("y", [LABELS % 2, LABELS + 1, np.eye(3)[LABELS]])
def test_a_warm_start_needs_the_same_classes(y):
    net = NetClassifier(warm_start=True, max_iter=1, **SMALL).fit(X, LABELS)
    with pytest.raises(ValueError, match="training began with"):
        net.fit(X, y)
    net.fit(X, LABELS, X_val=X, y_val=LABELS % 2).partial_fit(X, LABELS % 2)
    assert net.classes_.tolist() == [0, 1, 2]


def test_a_warm_start_keeps_its_kind_of_output():
    net = NetRegressor(warm_start=True, max_iter=1, **SMALL).fit(X, Y)
    with pytest.raises(ValueError, match="poisson"):
        net.set_params(loss="poisson").fit(X, LABELS)


def test_validation_is_weighted_unpenalised_and_absent_unless_asked_for():
    net = NetClassifier(max_iter=20, alpha=9, class_weight={0: 5}, **SMALL)
    assert net.fit(X, LABELS).validation_scores_ is None
    net.fit(X[:60], LABELS[:60], X_val=X[60:], y_val=LABELS[60:])
    x, y, weights = X[60:], LABELS[60:], np.where(LABELS[60:] == 0, 5, 1)
    assert len(net.validation_scores_) == net.n_iter_ == 20
    assert_allclose(net.validation_scores_[-1], net.score(x, y, weights))
    wanted = log_loss(y, net.predict_proba(x), sample_weight=weights)
    assert_allclose(net.validation_loss_curve_[-1], wanted)


def test_a_users_validation_loss_is_in_its_own_units():
    net = NetRegressor(lambda p, t: np.mean(abs(p - t)), max_iter=3, **SMALL)
    net.fit(X[:60], 1e3 * Y[:60], X_val=X[60:], y_val=1e3 * Y[60:])
    assert_allclose(net.validation_loss_curve_[-1], np.mean(abs(net.predict(X) - 1e3 * Y)[60:]))
    assert_allclose(net.validation_scores_[-1], net.score(X[60:], 1e3 * Y[60:]))


@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
def test_early_stopping_ends_as_in_scikit_learn(schedule):
    options = {"solver": "sgd", "learning_rate": schedule, "learning_rate_init": 0.1, "tol": 0.01}
    options |= {"early_stopping": True, "n_iter_no_change": 3, **SMALL}
    found, wanted = NetRegressor(standardize=False, **options), MLPRegressor(**options)
    found, wanted = (e.fit(X, Y, sample_weight=np.arange(120.0)) for e in (found, wanted))
    assert_allclose(found.validation_scores_, wanted.validation_scores_)
    assert_allclose(found.best_validation_score_, wanted.best_validation_score_)
    assert_allclose(found.predict(X), wanted.predict(X))


@pytest.mark.parametrize("schedule", ["adaptive", "invscaling"])
def test_partial_fit_follows_the_schedule_as_in_scikit_learn(schedule):
    options = {"solver": "sgd", "learning_rate": schedule, "learning_rate_init": 0.05}
    options |= {"tol": 0.01, "n_iter_no_change": 2, **SMALL}
    found, wanted = NetRegressor(standardize=False, **options), MLPRegressor(**options)
    for _ in range(30):
        assert_allclose(found.partial_fit(X, Y).loss_, wanted.partial_fit(X, Y).loss_)


def test_invscaling_goes_on_falling_through_a_warm_start():
    options = {"solver": "sgd", "learning_rate": "invscaling", "momentum": 0, **SMALL}
    twice = NetRegressor(max_iter=4, warm_start=True, **options).fit(X, Y).fit(X, Y)
    assert_allclose(twice.loss_curve_, NetRegressor(max_iter=8, **options).fit(X, Y).loss_curve_)


def test_sample_weights_count_however_small_the_batch():
    net = NetRegressor("squared_error", (), solver="sgd", batch_size=1, tol=0, random_state=0)
    net.fit(np.ones((40, 1)), [0, 1] * 20, sample_weight=[1, 9] * 20)
    assert_allclose(net.predict([[1]]), 0.9, atol=0.03)


@pytest.mark.parametrize("first", ["adam", "lbfgs"])
def test_partial_fit_takes_a_new_solver(first):
    net = NetRegressor(solver=first, max_iter=5, **SMALL).fit(X, Y)
    net.set_params(solver="sgd", learning_rate_init=1e-12)
    before = net.predict(X)
    assert_allclose(net.partial_fit(9 * X, Y).predict(X), before, atol=1e-6)
    assert net.set_params(solver="adam").partial_fit(X, Y).n_iter_ == 1
    assert_allclose(net.predict(X), before, atol=1e-6)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
@pytest.mark.parametrize("name", ["classifier", "regressor"])
@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_released_pickles_predict_and_go_on(name, method):
    net = pickle.loads((SHARED / "released" / f"{name}.pickle").read_bytes())
    stored = np.load(SHARED / "released" / "expected.npz")
    x, y = stored["x"], stored["y"]
    x = x if name == "classifier" else pd.DataFrame(x, columns=["u", "v"])
    predict = getattr(net, "predict_proba", net.predict)
    assert_allclose(predict(x), stored[name])
    y = net.classes_[y] if name == "classifier" else stored[name] + 0.1
    go_on, epochs = getattr(net, method), len(net.loss_curve_)
    net.set_params(warm_start=True, max_iter=1, learning_rate_init=1e-12, early_stopping=False)
    go_on(x, y)
    assert_allclose(predict(x), stored[name], atol=1e-5)
    net.set_params(learning_rate_init=1e-3, dropout=0)
    for _ in range(10):
        go_on(x, y)
    assert net.loss_curve_[-1] < net.loss_curve_[epochs + 1] - 1e-4


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (np.where(X > 2, np.nan, X), LABELS, "NaN"),
        (X[:, :3], LABELS, "3 features"),
        (X, LABELS[1:], "inconsistent numbers"),
        (X[:0], LABELS[:0], "0 sample"),
        (X, LABELS + 0.5, "Unknown label type"),
        (X, LABELS + 1, "Expected the classes"),
    ],
)
def test_later_parts_of_a_stream_are_checked_as_the_first_is(x, y, words):
    net = NetClassifier(**SMALL).partial_fit(X, LABELS, classes=[0, 1, 2])
    with pytest.raises(ValueError, match=words):
        net.partial_fit(x, y)
