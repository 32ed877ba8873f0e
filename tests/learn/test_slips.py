"""The slips that a student makes in the workshop are answered with what to write."""

import itertools

import numpy as np
import pytest

import funcnet as fn


@pytest.mark.parametrize(
    "call",
    [
        fn.approx_derivative,
        fn.approx_gradient,
        fn.gradient_descent,
        fn.descent,
        lambda f, v: fn.check_gradient(f, v, v),
    ],
)
def test_a_loss_in_place_of_its_function(call):
    with pytest.raises(TypeError, match=r"Expected f to be a function, .* not 0\.25"):
        call(0.25, 1.0)


@pytest.mark.parametrize("v", [1.0, (np.ones(2), np.ones(3))])
def test_a_gradient_that_was_never_called(v):
    slope = fn.gradient(fn.vector_length)
    with pytest.raises(TypeError, match=r"grad to be the slopes .* gradient\(f\)\(v\)"):
        fn.update_parameters(v, slope)
    with pytest.raises(TypeError, match=r"claimed to be the slopes .* gradient\(f\)\(v\)"):
        fn.check_gradient(fn.vector_length, v, slope)


@pytest.mark.parametrize("optimizer", [fn.sgd, fn.adam])
def test_an_option_by_another_name(optimizer):
    with pytest.raises(TypeError, match=r"no option lr\. Write learning_rate=0\.1\."):
        optimizer(lr=0.1)
    with pytest.raises(TypeError, match=r"no option decay\. It takes learning_rate, "):
        optimizer(0.1, decay=0.5)


def test_weights_given_to_objective():
    with pytest.raises(TypeError, match="objective takes no weights"):
        fn.objective(fn.make_neuron, [0.0, 0.0], [[0, 1], [1, 0]], [1, 1])


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda: fn.make_neuron([1, 1])(0, 1), "Put brackets"),
        (lambda: fn.make_neuron([1, 1], fn.sigmoid), "activation=f"),
        (lambda: fn.network([fn.tanh, fn.sigmoid]), r"network\(tanh, sigmoid\)"),
        (lambda: fn.network(2, 4, 1), "sizes go to random_weights"),
        (lambda: fn.accuracy(fn.make_neuron([1]), [1]), "Call it"),
        (lambda: fn.tree_map([1, 2], abs), "function first"),
        (lambda: fn.flatten(itertools.count()), "Expected real numbers"),
    ],
)
def test_arguments_in_the_wrong_place_or_form(slip, advice):
    with pytest.raises(TypeError, match=advice):
        slip()
