import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn

X, Y = fn.spiral(6)


def ones(a):
    return np.column_stack([a, np.ones(len(a))])


def test_two_layers_follow_the_textbook():
    W1, W2 = fn.random_weights([2, 4, 3])
    H = np.tanh(ones(X) @ W1)
    P = np.exp(ones(H) @ W2) / np.exp(ones(H) @ W2).sum(axis=1, keepdims=True)
    D2 = (P - np.eye(3)[Y]) / 6
    D1 = (D2 @ W2[:-1].T) * (1 - H * H)
    G1, G2 = ones(X).T @ D1, ones(H).T @ D2
    step = fn.backprop_step((W1, W2), X, Y)
    found = *step.inputs, *step.outputs, *step.deltas, *step.gradients, *step.new_weights
    for a, b in zip(found, (X, H, H, P, D1, D2, G1, G2, W1 - G1 / 2, W2 - G2 / 2), strict=True):
        assert_allclose(a, b, atol=1e-14)


@pytest.mark.parametrize(
    ("activations", "outputs", "loss", "targets"),
    [
        ([fn.softmax], 3, fn.cross_entropy, Y),
        ([fn.gelu, fn.softmax, np.sin, fn.identity], 1, fn.huber, Y),
        ([lambda z: z / np.linalg.norm(z), fn.sigmoid], 1, fn.binary_cross_entropy, Y > 0),
    ],
)
def test_iterated_it_is_fit_with_sgd(activations, outputs, loss, targets):
    weights = start = fn.random_weights([2, *[5] * (len(activations) - 1), outputs])
    for _ in range(5):
        step = fn.backprop_step(weights, X, targets, activations=activations, loss=loss)
        weights = step.new_weights
    options = {"loss": loss, "optimizer": fn.sgd(0.5), "batch_size": None, "epochs": 5}
    result = fn.fit(fn.network(*activations), start, X, targets, **options)
    assert_allclose(result.losses[-1], step.loss)
    assert_allclose(step.new_loss, loss(result.predict(X), targets))
    for a, b in zip(weights, result.weights, strict=True):
        assert_allclose(a, b, atol=1e-12)


@pytest.mark.parametrize("activations", [fn.relu, np.tanh, "relu", lambda z: z])
def test_one_activation_for_all_layers_is_shown_the_right_call(activations):
    with pytest.raises(TypeError, match=r"activations=\(relu, softmax\)"):
        fn.backprop_step(fn.random_weights([2, 4, 3]), X, Y, activations=activations)


@pytest.mark.parametrize("loss", [fn.cross_entropy, fn.mean_squared_error])
def test_a_softmax_over_one_output_is_told_to_be_a_sigmoid(loss):
    with pytest.raises(ValueError, match="Use sigmoid"):
        fn.backprop_step(fn.random_weights([2, 4, 1]), X, Y > 0, loss=loss)
