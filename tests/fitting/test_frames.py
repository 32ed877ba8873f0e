"""A frame's columns go by name, and its rows must be in one order; or the call is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.estimators import NetRegressor

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)) * [1, 2], columns=["u", "v"])
Y = pd.DataFrame(X.to_numpy() @ [[1, 0.5], [-1, 2]], columns=["p", "q"])
BACK_X, BACK_Y, START = X[["v", "u"]], Y[["q", "p"]], np.zeros((3, 2))
TRAINERS = {
    "fit": lambda *args: fn.fit(*args, epochs=2),
    "gradient_train": lambda *args: fn.gradient_train(*args, tolerance=0.5, learning_rate=0.05),
    "randomised_train": lambda *args: fn.randomised_train(*args, threshold=99),
    "least_squares": fn.least_squares,
}
each_trainer = pytest.mark.parametrize("train", TRAINERS.values(), ids=TRAINERS)


@each_trainer
@pytest.mark.parametrize("first", TRAINERS.values(), ids=TRAINERS)
def test_a_fit_as_the_starting_weights_brings_its_columns(first, train):
    start = pickle.loads(pickle.dumps(first(fn.make_layer, START + 0.1, X, Y)))
    same, back = (train(fn.make_layer, start, *data) for data in ((X, Y), (BACK_X, BACK_Y)))
    assert_array_equal(back.weights, same.weights)
    assert_array_equal(back.predict(BACK_X), same.predict(X))


@each_trainer
def test_a_scaler_or_a_predict_in_a_model_refuses_columns_in_another_order(train):
    for known in (fn.make_scaler(X), TRAINERS["fit"](fn.make_layer, START, X, Y).predict):

        def model(w, known=known):
            return lambda x: fn.make_layer(w)(known(x) + x / 9)

        train(model, START, X, Y)
        for mistake in (
            lambda: train(model, START, BACK_X, Y),
            lambda: fn.objective(model, BACK_X, Y)(START),
            lambda known=known: fn.mapcar(known, BACK_X),
            lambda known=known: fn.fold(lambda s, x: s + known(x), 0, BACK_X),
            lambda known=known: fn.mapcar(known, [X.iloc[0], BACK_X.iloc[1]]),
        ):
            with pytest.raises(ValueError, match=r"frame\[\['u', 'v'\]\]"):
                mistake()


def test_a_series_as_a_row_goes_by_name():
    rows = [(X if i % 2 else BACK_X).iloc[i] for i in range(len(X))]
    result, scale = fn.least_squares(fn.make_layer, START, rows, Y), fn.make_scaler(X)
    for given in (rows, X, BACK_X):
        assert_allclose(result.predict(given), Y, atol=1e-9)
        assert_allclose(scale(given), scale(X.to_numpy()))
    assert_allclose(result.predict(X.iloc[3]), Y.iloc[3])


def test_sigma_and_held_out_targets_go_by_name():
    def spread(sigma):
        options = {"sigma": sigma, "absolute_sigma": True}
        return fn.least_squares(fn.make_layer, START, X, Y, **options).standard_errors

    def curve(y_val):
        net = NetRegressor(random_state=0, tol=9).fit(X, Y, X_val=X, y_val=y_val)
        return net.validation_loss_curve_

    sigma = Y * 0 + [1, 10]
    assert_allclose(spread(sigma[["q", "p"]]), spread(sigma.to_numpy()))
    assert curve(BACK_Y) == curve(Y)


@pytest.mark.parametrize(
    "pair",
    [
        *(lambda y, train=train: train(fn.make_layer, START, X, y) for train in TRAINERS.values()),
        lambda y: fn.fit(fn.make_layer, START, X, Y, epochs=1, validation=(X, y)),
        lambda y: fn.fit(fn.make_layer, START, X, Y, epochs=1, sample_weight=y["p"] ** 2),
        lambda y: fn.least_squares(fn.make_layer, START, X, Y, sigma=y**2),
        lambda y: fn.objective(lambda w: lambda x: x["a"], {"a": X, "b": y}, Y),
        lambda y: fn.backprop_step([START], X, y, activations=[abs], loss=fn.huber),
        lambda y: fn.mapcar(np.dot, X, y),
        lambda y: fn.mean_squared_error(Y, y),
        lambda y: fn.accuracy(1 * (Y["p"] > 0), 1 * (y["p"] > 0)),
    ],
)
def test_the_same_labels_in_another_order_are_refused(pair):
    pair(Y.set_axis(Y.index + 100))
    with pytest.raises(ValueError, match="same labels in different orders"):
        pair(Y[::-1])
