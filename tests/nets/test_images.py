import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate
from toolz import compose_left

import funcnet as fn

RNG = np.random.default_rng(0)
IMAGE, MATRIX = RNG.normal(size=(9, 8, 3)), RNG.normal(size=(28, 5))


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 1), (3, 2)])
def test_a_layer_on_windows_is_a_convolution(run, stride, padding):
    convolve = compose_left(fn.windows(3, stride=stride, padding=padding), fn.make_layer(MATRIX))
    padded = np.pad(IMAGE, [(padding, padding)] * 2 + [(0, 0)])
    planes = [correlate(padded, w[:-1].reshape(3, 3, 3), "valid") + w[-1] for w in MATRIX.T]
    assert_allclose(run(convolve, IMAGE), np.dstack(planes)[::stride, ::stride], atol=1e-12)


def test_a_pool_keeps_the_greatest_of_each_whole_block(run):
    wanted = [[IMAGE[i : i + 2, j : j + 2].max((0, 1)) for j in (0, 2, 4, 6)] for i in (0, 2, 4, 6)]
    assert_array_equal(run(fn.max_pool(2), IMAGE), wanted)


def test_the_gradient_of_a_convolution_and_a_pool(run):
    def f(p):
        layer = compose_left(fn.windows(3), fn.make_layer(p[0], fn.tanh), fn.max_pool(2))
        return np.sum(layer(p[1]) ** 2)

    point = MATRIX[:, :2] / 5, IMAGE[:6, :5]
    assert fn.check_gradient(f, point, run(fn.gradient(f), point))
