"""Activations: what a neuron does to its score. Any NumPy function will serve as another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.guards import guard
from funcnet.checks.networks import floats, several_scores
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Nest

Activation: TypeAlias = Callable[[Array], Array]
Floats: TypeAlias = Array | Any  # or a number or a list of them, plain or traced


def identity(z: Nest) -> Nest:
    """Leave the score as it is.

    >>> identity(3)
    3
    """
    return z


@guard(z=floats)
def tanh(z: Floats) -> Floats:
    """Squash to between -1 and 1.

    >>> tanh([-100, 0, 100])
    array([-1.,  0.,  1.])
    """
    return np.tanh(z)


@guard(z=floats)
def relu(z: Floats) -> Floats:
    """Keep what is positive, and make the rest 0.

    >>> relu([-2, 0, 3])
    array([0., 0., 3.])
    """
    return np.where(np.less_equal(z, 0), 0, z)


@guard(z=floats)
def leaky_relu(z: Floats) -> Floats:
    """Keep what is positive, and a hundredth of the rest.

    >>> leaky_relu([-100, 3])
    array([-1.,  3.])
    """
    return np.where(np.greater(z, 0), z, np.multiply(0.01, z))


@guard(z=floats)
def sigmoid(z: Floats) -> Floats:
    """Squash to a probability, between 0 and 1.

    >>> sigmoid([-800, 0, 800])
    array([0. , 0.5, 1. ])
    """
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(np.negative(z)))


@guard(z=floats)
def softplus(z: Floats) -> Floats:
    """A smooth `relu`: log(1 + exp(z)).

    >>> softplus([-800, 800])
    array([  0., 800.])
    """
    return np.logaddexp(0, z)


@guard(z=floats)
def gelu(z: Floats) -> Floats:
    """A smooth `relu` with a dip below 0, in its usual tanh form.

    >>> gelu([-1, 0, 1]).round(4)
    array([-0.1588,  0.    ,  0.8412])
    """
    bent = z + np.multiply(0.044715, z) * z * z
    return np.multiply(0.5, z) * (1 + np.tanh((2 / np.pi) ** 0.5 * bent))


@guard(several_scores, z=floats)
def softmax(z: Floats) -> Floats:
    """Turn scores into probabilities that add up to 1, along the last axis.

    >>> softmax([0, np.log(3)])
    array([0.25, 0.75])
    """
    powers = np.exp(z - np.max(z, axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
