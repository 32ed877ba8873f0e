"""A neuron is a closure over its weights. So is a layer, and so is a network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from toolz import compose_left

from funcnet.checks.guards import guard, natural
from funcnet.checks.networks import (
    activation_function,
    float_type,
    layer_sizes,
    on_examples,
    on_matrices,
    own_weights,
)
from funcnet.nets.activations import Activation, identity
from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.nodes import Array

Closure: TypeAlias = Callable[[Any], Any]  # from one example, of any kind, to its prediction
Model: TypeAlias = Callable[[Any], Closure]


@guard(weights=own_weights, bias=own_weights, activation=activation_function)
@closure_maker(on_examples)
def make_neuron(
    weights: ArrayLike, bias: ArrayLike = 0.0, activation: Activation = identity
) -> Closure:
    """Close over a copy of `weights`: the neuron is their dot product with its inputs, plus `bias`.

    That score goes through `activation`. The neuron takes one example, or rows of them.

    >>> average = make_neuron([0.25, 0.25, 0.25, 0.25])
    >>> print(average([1, 2, 3, 4]))
    2.5
    >>> average
    make_neuron([0.25, 0.25, 0.25, 0.25], 0.0, identity)
    """
    return lambda inputs: activation(bias + np.dot(inputs, weights))


@guard(matrix=own_weights, activation=activation_function)
@closure_maker(on_examples)
def make_layer(matrix: ArrayLike, activation: Activation = identity) -> Closure:
    """One neuron for each column of `matrix`, whose last row holds their biases.

    `activation` gets all their scores at once. The layer takes one example, or rows of them.

    >>> layer = make_layer([[1, 0], [0, 2], [10, 20]])
    >>> layer([3, 4])
    array([13., 28.])
    """
    return lambda inputs: activation(with_ones(inputs) @ matrix)


def with_ones(inputs: Array) -> Array:
    """The inputs with a 1 after them, which picks up the bias."""
    return np.concatenate([inputs, np.ones_like(inputs)[..., :1]], axis=-1)


@closure_maker(on_matrices)
def network(*activations: Activation) -> Model:
    """A model: given one matrix for each of `activations`, it gives their layers, composed.

    >>> net = network(abs, identity)
    >>> net([[[1], [0]], [[10], [5]]])([-2])
    array([25.])
    """

    def model(matrices: Sequence[ArrayLike]) -> Any:
        return compose_left(*map(make_layer, matrices, activations))

    return model


@guard(sizes=layer_sizes, seed=natural, dtype=float_type)
def random_weights(
    sizes: Sequence[int], *, seed: int = 0, dtype: DTypeLike = float
) -> tuple[Array, ...]:
    """Starting matrices for layers of these `sizes`, inputs first: He scaling, and biases of 0.

    The same `seed` gives the same weights. `dtype` is float64 or float32, in which `fit` is faster.

    >>> [matrix.shape for matrix in random_weights([2, 4, 3])]
    [(3, 4), (5, 3)]
    """
    rng = np.random.default_rng(seed)
    return tuple(
        np.vstack([rng.normal(0, np.sqrt(2 / n), (n, m)), np.zeros(m)]).astype(dtype)
        for n, m in pairwise(sizes)
    )
