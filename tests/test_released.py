"""What a release stored still opens, and predicts what its `expected.npz` says that it did."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn

FOLDER = Path(__file__).with_name("released")
with np.load(FOLDER / "expected.npz") as file:
    EXPECTED = dict(file)
X, Y = EXPECTED["x"], EXPECTED["y"]
NET = fn.network(fn.tanh, fn.softmax)
LOSS_AFTER_20_MORE = 1.0452525041612508  # epochs, under 0.1.0


def opened(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("rows", [slice(None), slice(7, 8)], ids=["many", "one"])
def test_each_model_predicts_as_it_did(rows):
    found = {
        "fit": opened("fit").predict(X[rows]),
        "classifier": opened("classifier").predict_proba(X[rows]),
        "regressor": opened("regressor").predict(pd.DataFrame(X[rows], columns=["u", "v"])),
    }
    for name, predicted in found.items():
        assert_allclose(predicted, EXPECTED[name][rows], rtol=1e-12, err_msg=name)


def test_a_fit_takes_one_example_and_very_many_and_pickles_again():
    result = pickle.loads(pickle.dumps(opened("fit")))
    assert_allclose(result.predict(X[7]), EXPECTED["fit"][7], rtol=1e-12)
    many = result.predict(np.tile(X, (5000, 1)))
    assert_allclose(many, np.tile(EXPECTED["fit"], (5000, 1)), rtol=1e-12)
    assert repr(result).startswith("Fit(weights=<27 float64 numbers>, loss=1.045, ")


def test_a_state_goes_on_training_as_it_would_have():
    saved = fn.load(FOLDER / "state.npz")
    assert_array_equal(saved.weights[0], EXPECTED["state"])
    assert_allclose(NET(saved.weights)(X), EXPECTED["fit"], rtol=1e-12)
    for state in (saved, opened("fit").state):
        more = fn.fit(NET, state, X, Y, loss=fn.cross_entropy, epochs=20, validation=(X, Y))
        assert (more.state.epoch, more.state.step) == (25, 50)
        assert_allclose(more.validation_losses[-1], LOSS_AFTER_20_MORE, rtol=1e-9)


def test_what_the_second_release_stored_predicts_as_it_did():
    with np.load(FOLDER / "0.2.0/expected.npz") as file:
        then = dict(file)
    x, t = then["x"], then["t"]
    frame = pd.DataFrame(x, columns=["u", "v"])
    uses = {
        "looped": lambda fit: fit.predict({"seq": then["seq"], "id": then["id"]})["out"],
        "curve": lambda fit: fit.predict(t),
        "state": lambda state: state.weights[0],
        "closure": lambda f: f(x),
        "model": lambda model: model(fn.random_weights([2, 4, 3]))(x),
        "classifier": lambda net: net.predict_proba(frame),
        "compiled": lambda f: f(1.5),
        "quote": lambda f: f(1.5),
    }
    for name, use in uses.items():
        for value in (old := opened(f"0.2.0/{name}"), pickle.loads(pickle.dumps(old))):
            assert_allclose(use(value), then.get(name, then["closure"]), 1e-12, err_msg=name)
    assert_allclose(opened("0.2.0/curve").band(t), then["band"], rtol=1e-10)
    text = (FOLDER / "0.2.0/quote.lisp").read_text()
    assert_allclose(fn.unquote(text)(1.5), then["compiled"], rtol=1e-12)
    for state in (fn.load(FOLDER / "0.2.0/state.npz"), opened("0.2.0/state")):
        assert_array_equal(state.weights[0], then["state"])
        more = fn.fit(NET, state, frame[["v", "u"]], then["y"], loss=fn.cross_entropy, epochs=1)
        assert (more.state.epoch, more.state.columns[0]) == (state.epoch + 1, ("u", "v"))
