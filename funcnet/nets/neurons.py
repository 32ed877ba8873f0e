"""A neuron is a closure over its weights. So is a layer, and so is a network."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from toolz import compose_left

from funcnet.checks.options import whole_number
from funcnet.checks.shapes import check_layers, copy_of, layer_sizes, on_examples
from funcnet.nets.activations import Activation, identity
from funcnet.symbolic.expression.nodes import Array

Closure: TypeAlias = Callable[[Array], Array]
Model: TypeAlias = Callable[[Any], Closure]


def make_neuron(weights: Array, bias: Array = 0.0, activation: Activation = identity) -> Closure:
    """Close over a copy of `weights`: the neuron is their dot product with its inputs, plus `bias`.

    >>> average = make_neuron([0.25, 0.25, 0.25, 0.25])
    >>> print(average([1, 2, 3, 4]))
    2.5
    """
    weights, bias = copy_of(weights, ndim=1), copy_of(bias, ndim=0)

    def neuron(inputs: Array) -> Array:
        return activation(bias + inputs @ weights)

    return on_examples(neuron, len(weights), weights.dtype)


def make_layer(matrix: Array, activation: Activation = identity) -> Closure:
    """One neuron for each column of `matrix`, whose last row holds their biases.

    >>> layer = make_layer([[1, 0], [0, 2], [10, 20]])
    >>> layer([3, 4])
    array([13., 28.])
    """
    matrix = copy_of(matrix, ndim=2)

    def layer(inputs: Array) -> Array:
        return activation(with_ones(inputs) @ matrix)

    return on_examples(layer, len(matrix) - 1, matrix.dtype)


def with_ones(inputs: Array) -> Array:
    """The inputs with a 1 after them, which picks up the bias."""
    return np.concatenate([inputs, np.ones_like(inputs[..., :1])], axis=-1)


def network(*activations: Activation) -> Model:
    """A model: given one matrix for each activation, it gives their layers, one after another.

    >>> net = network(abs, identity)
    >>> net([[[1], [0]], [[10], [5]]])([-2])
    array([25.])
    """

    def model(matrices: Sequence[Array]) -> Any:
        check_layers(matrices, activations)
        return compose_left(*map(make_layer, matrices, activations))

    return model


def random_weights(sizes: Sequence[int], *, seed: int = 0, dtype: Any = float) -> tuple[Array, ...]:
    """Starting matrices for layers of these sizes, inputs first: He scaling, and biases of 0.

    >>> [matrix.shape for matrix in random_weights([2, 4, 3])]
    [(3, 4), (5, 3)]
    """
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    return tuple(
        np.vstack([rng.normal(0, np.sqrt(2 / n), (n, m)), np.zeros(m)]).astype(dtype)
        for n, m in pairwise(layer_sizes(sizes, dtype))
    )
