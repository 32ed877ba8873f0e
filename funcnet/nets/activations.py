"""Activations: what a neuron does to its score. Any NumPy function will serve as another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.activations import guard_activation, guard_softmax
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Nest

Activation: TypeAlias = Callable[[Array], Array]
Floats: TypeAlias = Array | Any  # or one NumPy float, or the tracer that stands in for either


def identity(z: Nest) -> Nest:
    """Leave the score as it is.

    >>> identity(3)
    3
    """
    return z


@guard_activation
def tanh(z: Array) -> Floats:
    """Squash to between -1 and 1.

    >>> tanh([-100, 0, 100])
    array([-1.,  0.,  1.])
    """
    return np.tanh(z)


@guard_activation
def relu(z: Array) -> Floats:
    """Keep what is positive, and make the rest 0.

    >>> relu([-2, 0, 3])
    array([0., 0., 3.])
    """
    return np.where(z <= 0, 0, z)


@guard_activation
def leaky_relu(z: Array) -> Floats:
    """Keep what is positive, and a hundredth of the rest.

    >>> leaky_relu([-100, 3])
    array([-1.,  3.])
    """
    return np.where(z > 0, z, 0.01 * z)


@guard_activation
@np.errstate(over="ignore")
def sigmoid(z: Array) -> Floats:
    """Squash to a probability, between 0 and 1.

    >>> sigmoid([-800, 0, 800])
    array([0. , 0.5, 1. ])
    """
    return 1 / (1 + np.exp(-z))


@guard_activation
def softplus(z: Array) -> Floats:
    """A smooth `relu`: log(1 + exp(z)).

    >>> softplus([-800, 800])
    array([  0., 800.])
    """
    return np.logaddexp(0, z)


@guard_activation
def gelu(z: Array) -> Floats:
    """A smooth `relu` with a dip below 0, in its usual tanh form.

    >>> gelu([-1, 0, 1]).round(4)
    array([-0.1588,  0.    ,  0.8412])
    """
    return 0.5 * z * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z * z * z)))


@guard_softmax
def softmax(z: Array) -> Floats:
    """Turn scores into probabilities that add up to 1, along the last axis.

    >>> softmax([0, np.log(3)])
    array([0.25, 0.75])
    """
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
