import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import funcnet as fn
from funcnet.estimators import NetClassifier, NetRegressor
from tests.data import SHARED, table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))
PEERS = {NetClassifier: MLPClassifier, NetRegressor: MLPRegressor}
TASKS = {
    "binary": (NetClassifier, np.where(X[:, 0] > X[:, 1], "yes", "no"), {}),
    "multiclass": (NetClassifier, 10 * X[:, :3].argmax(axis=1), {}),
    "multilabel": (NetClassifier, (X[:, :3] > 0).astype(int), {}),
    "regression": (NetRegressor, np.sin(X[:, 0]), {}),
    "multioutput": (NetRegressor, np.sin(X[:, :2]), {}),
    "poisson": (NetRegressor, RNG.poisson(np.exp(X[:, 0])), {"loss": "poisson"}),
}


@parametrize_with_checks([NetClassifier(), NetRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("net", PEERS)
def test_the_parameters_keep_their_names_and_defaults(net):
    assert PEERS[net]().get_params().items() <= net().get_params().items()


def assert_trains_as_the_peer(task, train=lambda e, y: e.fit(X, y), **options):
    net, y, own = TASKS[task]
    options = {"hidden_layer_sizes": 6, "random_state": 0, "alpha": 0.5, "max_iter": 30} | options
    found = train(net(standardize=False, **own, **options), y)
    wanted = train(PEERS[net](**own, **options), y)
    assert found.n_iter_ == wanted.n_iter_
    pairs = zip(found.coefs_ + found.intercepts_, wanted.coefs_ + wanted.intercepts_, strict=True)
    for a, b in pairs:
        assert_allclose(a, b, atol=1e-4)
    method = "predict_proba" if net is NetClassifier else "predict"
    assert_allclose(getattr(found, method)(X), getattr(wanted, method)(X), atol=1e-3)
    if task != "multioutput":
        assert_allclose(found.loss_, wanted.loss_, atol=1e-4)
    if net is NetClassifier:
        assert_array_equal(found.predict(X), wanted.predict(X))


@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_target_trains_as_in_scikit_learn(task):
    assert_trains_as_the_peer(task, solver="sgd", learning_rate_init=0.05)


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": 1e-12, "beta_1": 0.5, "activation": "logistic"},
        {"solver": "lbfgs", "max_iter": 8, "activation": "tanh"},
        {"solver": "sgd", "nesterovs_momentum": False, "batch_size": 40, "shuffle": False},
        {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.5, "tol": 0},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.01, "max_iter": 200},
        {"tol": 0.01, "n_iter_no_change": 3},
    ],
    ids=str,
)
def test_the_parameters_keep_their_meanings(options):
    assert_trains_as_the_peer("multiclass", **options)


@pytest.mark.parametrize(
    "train",
    [
        lambda e, y: e.fit(X, y, sample_weight=np.arange(120) / 9),
        lambda e, y: e.set_params(warm_start=True).fit(X, y).fit(X, y),
        lambda e, y: e.partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:]).partial_fit(X, y),
    ],
)
def test_so_do_weights_warm_starts_and_partial_fits(train):
    assert_trains_as_the_peer("regression", train, epsilon=1e-12)


def test_a_raw_table_gives_the_result_of_a_scaled_one():
    y, raw = np.sin(X[:, 0]), np.column_stack([(X + 1e3) * [1e6, 1e-6, 1, 50], np.full(120, 7e5)])
    plain = NetRegressor(random_state=0).fit(np.column_stack([X, np.zeros(120)]), y)
    net = NetRegressor(random_state=0).fit(raw, 1e7 * y + 1e9)
    by_hand = fn.relu(raw @ net.coefs_[0] + net.intercepts_[0]) @ net.coefs_[1] + net.intercepts_[1]
    raw[:, -1] = 0  # a column that was constant in training has no say
    assert_allclose(net.predict(raw), by_hand[:, 0])
    assert_allclose((net.predict(raw) - 1e9) / 1e7, plain.predict(np.c_[X, X[:, 0]]), atol=1e-4)


def test_partial_fit_learns_a_raw_stream_from_one_row_on():
    raw, y = X * 1e4 + 1e6, TASKS["binary"][1]
    net = NetClassifier(random_state=0, learning_rate_init=0.01)
    net.partial_fit(raw[:1], y[:1], classes=["no", "yes"])
    for part in np.split(np.arange(120), 4) * 15:
        net.partial_fit(raw[part], y[part])
    assert net.score(raw, y) > 0.95
    with pytest.raises(ValueError, match="maybe"):
        net.partial_fit(raw[:1], ["maybe"])


def test_early_stopping_keeps_the_best_weights():
    y = TASKS["regression"][1] + RNG.normal(size=120)
    net = NetRegressor(early_stopping=True, random_state=0, learning_rate_init=0.01)
    net.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:])
    assert len(net.validation_loss_curve_) == len(net.loss_curve_) == net.n_iter_ < 200
    assert_allclose(net.score(X[60:], y[60:]), max(net.validation_scores_))
    assert np.argmin(net.validation_loss_curve_) == np.argmax(net.validation_scores_)
    assert len(NetClassifier(early_stopping=True).fit(X, y > 0).validation_scores_) > 10


def test_a_users_loss_sees_the_targets_own_units():
    def pinball(p, t):
        return np.mean(np.maximum(0.9 * (t - p), 0.1 * (p - t)) / np.mean(t))

    net = NetRegressor(pinball, (), solver="lbfgs", tol=1e-9)
    assert_allclose(net.fit(np.ones((101, 1)), np.arange(1000.0, 1101)).predict([[1]]), 1090, 1e-3)


@pytest.mark.parametrize(("given", "share"), [(None, 0.1), ("balanced", 0.5), ({1: 27}, 0.75)])
def test_class_weights_move_the_probabilities(given, share):
    net = NetClassifier((), solver="lbfgs", class_weight=given)
    net.fit(np.ones((10, 1)), [0] * 9 + [1])
    assert_allclose(net.predict_proba([[1]])[0, 1], share, atol=1e-3)


def test_closures_survive_plain_pickle_into_a_new_process():
    net = NetClassifier(activation=lambda z: z * fn.sigmoid(z), dropout=0.2, max_iter=5)
    with pytest.warns(ConvergenceWarning):
        net.fit(X, TASKS["multiclass"][1])
    code = "import pickle, sys; net, x = pickle.load(sys.stdin.buffer)\n"
    code += "pickle.dump(net.predict_proba(x), sys.stdout.buffer)"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((net, X)))
    assert_array_equal(pickle.loads(output), net.predict_proba(X))


def test_a_grid_search_on_two_processes():
    pipeline = make_pipeline(StandardScaler(), NetClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"netclassifier__max_iter": [1, 200]}, cv=2, n_jobs=2)
    assert search.fit(X, TASKS["binary"][1]).best_params_ == {"netclassifier__max_iter": 200}


@pytest.mark.parametrize("name", ["digits", "penguins", "wine"])
def test_raw_tables_score_as_well_as_a_scaled_mlp(name):
    if name != "digits" and not SHARED.exists():
        pytest.skip("needs the shared data")
    net, data = NetRegressor if name == "wine" else NetClassifier, table(name)
    peer = make_pipeline(StandardScaler(), PEERS[net](random_state=0))
    folds = KFold(5, shuffle=True, random_state=0)
    found, wanted = (cross_val_score(e, *data, cv=folds) for e in (net(random_state=0), peer))
    assert found.mean() >= wanted.mean() - 0.01


@pytest.mark.parametrize(
    "options",
    [{"solver": "newton"}, {"activation": "swish"}, {"alpha": -1}, {"hidden_layer_sizes": (0,)}],
)
def test_parameters_out_of_range_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        NetRegressor(**options).fit(X, X[:, 0])


def test_a_new_scaling_in_partial_fit_changes_no_prediction():
    net = NetRegressor(random_state=0).fit(np.c_[X, np.zeros(120)], X[:, 0])
    before = net.predict(rows := np.c_[X, X[:, 0]])
    net.set_params(learning_rate_init=1e-12).partial_fit(50 * rows[:5] + 9, 1e3 * X[:5, 1])
    assert_allclose(net.predict(rows), before, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_users_loss_learns_alike_in_any_units(unit):
    y = unit * TASKS["regression"][1]
    own, usual = (
        NetRegressor(x, random_state=0).fit(X, y) for x in (fn.mean_squared_error, "squared_error")
    )
    assert_allclose(own.predict(X) / unit, usual.predict(X) / unit, atol=0.02)
    assert_allclose(own.loss_curve_[0], 2 * y.var() * usual.loss_curve_[0])
