"""Tables with far values, rounding, masks and dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from funcnet.estimators import NetClassifier, NetRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS, NEW = np.split(np.random.default_rng(0).normal(size=(25_000, 5)), [20_000])
X, Y = ROWS[:60], ROWS[:60, 0] > 0


def wave(x):
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]


def with_one(array, value):
    changed = array.astype(float)
    changed.flat[0] = value
    return changed


def test_one_far_cell_spoils_no_column():
    net = NetRegressor(random_state=0).fit(with_one(ROWS, 999), wave(ROWS))
    assert net.score(NEW, wave(NEW)) > 0.97


@pytest.mark.parametrize(
    ("truth", "spoil"),
    [(wave, lambda y: with_one(y, 999)), (lambda x: np.exp(wave(x)), lambda y: y)],
    ids=["one far target", "lognormal"],
)
def test_far_targets_score_as_well_as_a_scaled_mlp(truth, spoil):
    options = {"random_state": 0, "max_iter": 30}
    pair = NetRegressor(**options), make_pipeline(StandardScaler(), MLPRegressor(**options))
    found, wanted = (e.fit(ROWS, spoil(truth(ROWS))).score(NEW, truth(NEW)) for e in pair)
    assert found >= wanted


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_very_far_target_is_not_taken_for_divergence(solver):
    net = NetRegressor(solver=solver, random_state=0, max_iter=5)
    assert net.fit(ROWS[:2000], with_one(wave(ROWS[:2000]), 1e12)).n_iter_ == 5


def test_a_column_that_mixes_precisions_has_no_effect():
    mixed = np.where(np.arange(60) % 2, 0.3, float(np.float32(0.3)))
    net = NetRegressor(random_state=0, max_iter=5).fit(np.c_[X, mixed], X[:, 0])
    assert_allclose(net.predict(np.c_[X, mixed + 0.01]), net.predict(np.c_[X, mixed]))


def masked(array):
    return np.ma.masked_equal(with_one(array, 1), 1)


@pytest.mark.parametrize("net", [NetClassifier, NetRegressor])
@pytest.mark.parametrize(
    "call",
    [
        lambda e: e.fit(masked(X), Y),
        lambda e: e.fit(list(masked(X)), Y),
        lambda e: e.fit(X, masked(Y)),
        lambda e: e.fit(X, Y, sample_weight=masked(abs(X[:, 0]))),
        lambda e: e.fit(X, Y, X_val=masked(X), y_val=Y),
        lambda e: e.partial_fit(masked(X), Y),
        lambda e: e.predict(masked(X)),
        lambda e: e.score(X, masked(Y)),
    ],
)
def test_masked_cells_are_refused(net, call):
    fitted = net(max_iter=1).fit(np.ma.array(X), Y)
    with pytest.raises(ValueError, match="masked"):
        call(fitted)


@pytest.mark.parametrize(
    "when",
    [
        pd.date_range("2020", periods=60),
        pd.date_range("2020", periods=60, tz="UTC"),
        pd.timedelta_range("1D", periods=60),
        pd.period_range("2020", periods=60),
    ],
)
def test_a_column_of_times_is_named(when):
    frame = pd.DataFrame({"x": X[:, 0], "when": when})
    fitted = NetRegressor(max_iter=1).fit(frame.assign(when=X[:, 1]), Y)
    for call in (lambda: fitted.predict(frame), lambda: NetClassifier().fit(frame, Y)):
        with pytest.raises(ValueError, match="'when' holds dates or times"):
            call()
    with pytest.raises(ValueError, match=r"in y.*dates or times"):
        NetRegressor().fit(X, frame["when"])


def test_so_are_numpys_and_polars_times():
    days = np.arange(60).astype("datetime64[D]")
    with pytest.raises(ValueError, match="dates or times"):
        NetRegressor().fit(days[:, None], Y)
    with pytest.raises(ValueError, match="'when' holds dates"):
        NetRegressor().fit(pytest.importorskip("polars").DataFrame({"x": Y, "when": days}), Y)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "call",
    [
        lambda e: e.fit(with_one(X, -1e308), Y),
        lambda e: e.fit(X, with_one(Y, 1e200)),
        lambda e: e.fit(X / 1e3, Y * 1e9).partial_fit(with_one(X, 1e160), Y),
    ],
)
def test_values_near_overflow_are_named(standardize, call):
    with pytest.raises(ValueError, match=r"overflow.*row 0, column 0"):
        call(NetRegressor(standardize=standardize, max_iter=1))


def test_a_prediction_that_overflows_is_refused():
    with pytest.raises(ValueError, match="overflow"):
        NetClassifier(max_iter=1).fit(X / 1e3, Y).predict(with_one(X, 1e308))
