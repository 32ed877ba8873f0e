"""Data as it really comes gives the clean result; what is wrong gets a message."""

import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import funcnet as fn

X = np.random.default_rng(0).integers(2, size=(40, 3)).astype(float)
Y = X[:, 0] * X[:, 1]
START = np.array([0.1, 0.2, 0.3])


def train(x=X, y=Y, model=fn.make_neuron, weights=START, **options):
    return fn.fit(model, weights, x, y, **{"epochs": 2} | options)


def mapped(a, folder):
    np.save(folder / f"{a.ndim}.npy", a)
    return np.load(folder / f"{a.ndim}.npy", mmap_mode="r")


FORMS = {
    "lists": lambda a, _: a.tolist(),
    "tuples": lambda a, _: tuple(map(tuple, a)) if a.ndim > 1 else tuple(a),
    **{
        dtype: lambda a, _, dtype=dtype: a.astype(dtype)
        for dtype in ("int64", "uint8", "bool", "float16", "float32", ">f8", "object")
    },
    "strided": lambda a, _: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a, _: np.flip(np.flip(a).copy()),
    "fortran": lambda a, _: np.asfortranarray(a),
    "read-only": lambda a, _: np.broadcast_to(a, a.shape),
    "mapped": mapped,
    "pandas": lambda a, _: pd.DataFrame(a) if a.ndim > 1 else pd.Series(a),
    "nullable": lambda a, _: pd.DataFrame(a).convert_dtypes(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("batch_size", [16, None])
def test_any_form_of_the_data_gives_the_same_bits(form, batch_size, tmp_path):
    x, y = form(X, tmp_path), form(Y, tmp_path)
    found, clean = train(x, y, batch_size=batch_size), train(batch_size=batch_size)
    assert_array_equal(found.weights, clean.weights)
    assert_array_equal(found.predict(x), clean.predict(X))


def test_no_argument_is_changed():
    x, y, weights = X.copy(), Y.copy(), START.copy()

    def meddling(w):
        w *= 1

        def closure(row):
            row -= 1
            return row @ w

        return closure

    train(x, y, meddling, weights).predict(x)
    for given, original in ((x, X), (y, Y), (weights, START)):
        assert_array_equal(given, original)


def test_a_frames_columns_go_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    result = train(frame)
    assert_array_equal(result.predict(frame[["c", "a", "b"]]), result.predict(frame))
    assert result.predict(frame[["c", "a", "b"]].iloc[5]) == result.predict(X[5])
    with pytest.raises(ValueError, match="columns"):
        result.predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize("cell", [math.nan, None, math.inf, "seven", pd.NA], ids=str)
def test_the_first_bad_cell_is_named(cell):
    x, y = X.tolist(), Y.tolist()
    x[7][2] = x[9][0] = y[4] = cell
    with pytest.raises(ValueError, match="inputs, but row 7, column 2 is"):
        train(x)
    with pytest.raises(ValueError, match="targets, but row 4 is"):
        train(y=y)
    with pytest.raises(ValueError, match="validation inputs, but row 7"):
        train(validation=(x, Y))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"x": [[1, 2, 3], [1, 2]], "y": [0, 1]}, "row 1 has shape"),
        ({"x": [], "y": []}, "no rows"),
        ({"y": Y[:-1]}, "40 rows of inputs and 39"),
        ({"x": X[:, :2]}, "3 inputs.*got 2"),
        ({"x": X * 1e300, "weights": np.float32(START)}, "finite float32"),
        ({"y": X}, "one shape"),
        ({"y": X[:32, :2].repeat(16, 1), "x": X[:32], "loss": lambda p, t: np.mean(p - t)}, "rows"),
        ({"loss": lambda p, t: np.mean((p[:, None] - t) ** 2)}, "broadcasts"),
        ({"loss": lambda p, t: (p - t) ** 2}, "one number"),
        ({"loss": "mse"}, "loss to be a function"),
        ({"weights": [math.nan, 0, 0]}, "finite starting weights"),
        ({"model": lambda w: w.sum()}, "return a closure"),
        ({"model": lambda w: lambda x: x[x > 0] @ w[x > 0]}, r"(?s)np\.where.*line \d+"),
        ({"model": lambda w: lambda x: X[x[0].astype(int)] @ w}, "one_hot"),
        ({"model": lambda w: lambda x: x @ w + np.random.normal()}, "dropout"),
        ({"model": lambda w: lambda x: x @ w * (random.random() < 0.999)}, "dropout"),
        ({"model": lambda w: lambda x: x @ w + np.random.default_rng().normal()}, "dropout"),
        ({"model": lambda w, x: x @ w}, "lambda weights: lambda x"),
        ({"patience": 3}, "validation"),
        ({"validation": X}, r"validation=\(inputs, targets\)"),
        ({"validation": (X[:, :2], Y)}, "validation rows"),
        ({"sample_weight": -Y}, "none negative"),
        ({"sample_weight": Y[1:]}, "sample_weight"),
        ({"optimizer": fn.adam}, "Optimizer"),
        *(({name: 0}, name) for name in ("epochs", "batch_size", "clip", "patience", "penalty")),
        *(({name: -1.5}, name) for name in ("epochs", "seed", "progress")),
    ],
)
def test_mistakes_are_named_before_training(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        train(**arguments)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (fn.sgd, "learning_rate", -1),
        (fn.sgd, "momentum", 1),
        (fn.adam, "learning_rate", math.nan),
        (fn.adam, "beta2", 1),
        (fn.adam, "epsilon", 0),
        (fn.adam, "weight_decay", -1),
    ],
)
def test_an_optimizers_options_are_checked(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})


@pytest.mark.parametrize("other", [fn.sgd(), fn.sgd(momentum=0.9)])
def test_a_state_needs_the_optimizer_that_made_it(other):
    with pytest.raises(ValueError, match="optimizer"):
        train(weights=train().state, optimizer=other)


@pytest.mark.parametrize("epochs", [3, 100, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_that_have_blown_up_are_never_returned(epochs, dtype):
    with pytest.raises(fn.DivergenceError, match=r"epoch \d+.*smaller learning rate"):
        train([[1]], [0], weights=np.ones(1, dtype), optimizer=fn.sgd(10), epochs=epochs)


def test_columns_go_by_name_in_validation_and_when_going_on(tmp_path):
    x, y = pd.DataFrame(X, columns=["a", "b", "c"]), pd.DataFrame({"u": Y, "v": -Y})
    options = {"model": fn.make_layer, "weights": np.ones((4, 2)), "validation": (x, y)}
    fn.save(tmp_path / "state", train(x, y, **options).state)
    straight, x, y = train(x, y, epochs=4, **options), x.iloc[:, ::-1], y.iloc[:, ::-1]
    resumed = train(x, y, fn.make_layer, fn.load(tmp_path / "state"), validation=(x, y))
    assert_array_equal(resumed.validation_losses, straight.validation_losses[2:])
    assert_array_equal(pickle.loads(pickle.dumps(resumed)).predict(x), straight.predict(X))


def test_going_on_with_larger_targets_is_no_divergence_but_a_slow_blow_up_is():
    assert train(y=1e5 * Y, weights=train().state).losses[0] > 1e8
    with pytest.raises(fn.DivergenceError):
        state = np.ones(1)
        for _ in range(9):
            state = train([[1]], [0], weights=state, optimizer=fn.sgd(10), epochs=1).state


def test_a_blow_up_in_the_very_last_step_is_noticed():
    with pytest.raises(fn.DivergenceError):
        train([[1]], [0], weights=np.ones(1), optimizer=fn.sgd(1e6), epochs=1)


def test_the_loss_checks_the_validation_targets_too():
    def model(w):
        return fn.make_neuron(w, activation=fn.sigmoid)

    with pytest.raises(ValueError, match="targets from 0 to 1"):
        train(model=model, loss=fn.binary_cross_entropy, validation=(X, 2 * Y))
