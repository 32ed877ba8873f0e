import pickle
from functools import partial

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toolz import juxt

import funcnet as fn


def test_a_neuron_keeps_its_own_copy_of_the_weights():
    weights = np.array([1.0, 2.0])
    neuron = fn.make_neuron(weights, 10, fn.relu)
    weights[:] = 0
    assert (neuron([3, 4]), neuron([-30, 4])) == (21, 0)


def test_a_layer_is_one_neuron_for_each_column():
    matrix = np.random.default_rng(0).normal(size=(4, 5))
    neurons = juxt(fn.make_neuron(column[:-1], column[-1], fn.tanh) for column in matrix.T)
    assert_allclose(fn.make_layer(matrix, fn.tanh)([1, 2, 3]), neurons([1, 2, 3]))


@pytest.mark.parametrize("activation", [fn.softmax, lambda z: z / z.sum(), lambda z: z - max(z)])
def test_rows_give_what_each_row_gives_with_any_activation(activation):
    net = fn.network(fn.tanh, activation)(fn.random_weights([2, 4, 3]))
    rows, _ = fn.spiral(7)
    assert_allclose(net(rows), [net(row) for row in rows], rtol=1e-12)


def test_pixels_never_wrap():
    assert fn.make_neuron(np.uint8([200, 200]))(np.uint8([200, 200])) == 80_000


def test_counts_that_differ_are_both_named():
    with pytest.raises(ValueError, match=r"4 inputs.*got 3"):
        fn.make_neuron([1, 2, 3, 4])([1, 2, 3])
    with pytest.raises(ValueError, match=r"2 activations.*3 matrices"):
        fn.network(fn.tanh, fn.tanh)(fn.random_weights([2, 2, 2, 2]))


def test_starting_weights_have_he_scaling_and_no_bias():
    (matrix,) = fn.random_weights([200, 300], dtype=np.float32)
    assert matrix.dtype == np.float32
    assert_allclose(matrix[:-1].std(), 0.1, rtol=0.02)
    assert_array_equal(matrix[-1], 0)


def test_the_spiral_follows_its_formula():
    points, arms = fn.spiral(3000)
    z, t = points[:, 0] + 1j * points[:, 1], np.tile(np.linspace(0, 1, 1000), 3)
    assert_allclose(abs(z), 0.1 + 0.9 * t)
    noise = np.angle(z / np.exp(1j * (5.5 * t + 2 * np.pi * arms / 3)))
    assert_allclose([noise.mean(), noise.std()], [0, 0.1], atol=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fn.random_weights([3]),
        lambda: fn.random_weights([3, 0]),
        lambda: fn.random_weights([3, 2], dtype=int),
        lambda: fn.spiral(-1),
        lambda: fn.rectangles(2.5),
        lambda: fn.dropout(1),
        lambda: fn.windows(3, stride=0),
        lambda: fn.max_pool(2)(np.zeros((4, 4))),
        lambda: fn.make_layer([1, 2, 3]),
    ],
)
def test_options_out_of_range_are_refused(call):
    with pytest.raises(ValueError, match="Expected"):
        call()


def test_closures_print_what_they_close_over():
    assert repr(fn.make_neuron([1, 2.5], -1, fn.relu)) == "make_neuron([1, 2.5], -1, relu)"
    assert repr(fn.make_layer([[1, 2], [3, 4]], np.sin)) == "make_layer([[1, 2], [3, 4]], sin)"
    net = fn.network(fn.tanh, fn.softmax)
    assert repr(net) == "network(tanh, softmax)"
    assert repr(net(fn.random_weights([64, 9, 10]))) == (
        "compose_left(make_layer(<65 x 9 weights>, tanh), make_layer(<10 x 10 weights>, softmax))"
    )


@pytest.mark.parametrize(
    ("pickler", "activation"), [(pickle, fn.relu), (cloudpickle, lambda z: -z)]
)
def test_closures_pickle(pickler, activation):
    net, weights = fn.network(activation, fn.tanh), fn.random_weights([2, 3, 1], dtype=np.float32)
    closures = fn.make_neuron([1, 2], 3, activation), fn.make_layer(weights[0]), net(weights)
    for closure in closures:
        copy = pickle.loads(pickler.dumps(closure))
        assert_array_equal(copy([1, 2]), closure([1, 2]), strict=True)
    assert_array_equal(pickle.loads(pickler.dumps(net))(weights)([1, 2]), net(weights)([1, 2]))


def test_a_quoted_neuron_names_its_inputs():
    assert repr(fn.quote(fn.make_neuron([1, 2]), np.ones(2))).startswith("(lambda (inputs)")


@pytest.mark.parametrize("weights", [1.0, None, {"w": np.ones((2, 1))}])
def test_a_network_takes_a_list_of_matrices(weights):
    with pytest.raises(TypeError, match="list of matrices"):
        fn.network(fn.tanh)(weights)


def test_a_layer_and_a_bias_are_copied_too():
    matrix, bias = np.ones((2, 1)), np.array(5.0)
    layer, neuron = fn.make_layer(matrix), fn.make_neuron([1], bias)
    matrix[...] = bias[...] = 0
    assert (layer([2]).tolist(), neuron([2])) == ([3], 7)


@pytest.mark.parametrize(
    "draw", [partial(fn.random_weights, [2, 2]), partial(fn.spiral, 9), partial(fn.rectangles, 9)]
)
def test_the_seed_decides_the_draw(draw):
    assert_array_equal(draw(seed=1)[0], draw(seed=1)[0])
    assert not np.array_equal(draw(seed=1)[0], draw()[0])
