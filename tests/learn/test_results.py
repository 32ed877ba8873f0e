import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import funcnet as fn


def test_a_predictor_gives_up_its_model_columns_and_shape():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [0.0, 1.0]})
    result = fn.fit(fn.make_neuron, [1.0, 2.0], frame, [1, 2], epochs=1)
    assert (result.predict.columns, result.predict.shape) == (("a", "b"), (2,))
    assert np.isclose(result.predict.model(np.array([3.0, 4.0])), np.dot(result.weights, [3, 4]))


def test_so_does_a_released_one():
    result = pickle.loads((Path(__file__).parents[1] / "released/fit.pickle").read_bytes())
    model, shape = result.predict.model, result.predict.shape
    assert np.allclose(model(np.ones(shape)), result.predict(np.ones(shape)))
