"""The few predictions that the checks before training look at."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet.data.ids import quoted_model
from funcnet.fitting import validation


@pytest.mark.parametrize("sizes", [[3, 4, 2], [400, 300, 2], [40_000, 8, 2]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_they_are_the_models_own_whatever_its_width(sizes, dtype):
    net, weights = fn.network(fn.tanh, fn.softmax), fn.random_weights(sizes, dtype=dtype)
    rows = np.random.default_rng(0).normal(size=(8, sizes[0])).astype(dtype)
    found = validation.predicted(quoted_model(net, weights, rows), weights, rows)
    assert_allclose(found, net(weights)(rows), 1e-4, strict=True)
