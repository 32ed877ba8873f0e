"""Activations: what a neuron does to its score. Any NumPy function will serve as another."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats

Activation: TypeAlias = Callable[[Array], Array]


def identity(z: Array) -> Array:
    """Leave the score as it is.

    >>> identity(3)
    3
    """
    return z


def tanh(z: Array) -> Array:
    """Squash to between -1 and 1.

    >>> tanh([-100, 0, 100])
    array([-1.,  0.,  1.])
    """
    return np.tanh(as_floats(z))


def relu(z: Array) -> Array:
    """Keep what is positive, and make the rest 0.

    >>> relu([-2, 0, 3])
    array([0., 0., 3.])
    """
    z = as_floats(z)
    return np.where(z <= 0, 0, z)[()]


def leaky_relu(z: Array) -> Array:
    """Keep what is positive, and a hundredth of the rest.

    >>> leaky_relu([-100, 3])
    array([-1.,  3.])
    """
    z = as_floats(z)
    return np.where(z > 0, z, 0.01 * z)[()]


def sigmoid(z: Array) -> Array:
    """Squash to a probability, between 0 and 1.

    >>> sigmoid([-800, 0, 800])
    array([0. , 0.5, 1. ])
    """
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-as_floats(z)))


def softplus(z: Array) -> Array:
    """A smooth `relu`: log(1 + exp(z)).

    >>> softplus([-800, 800])
    array([  0., 800.])
    """
    return np.logaddexp(0, as_floats(z))


def gelu(z: Array) -> Array:
    """A smooth `relu` with a dip below 0, in its usual tanh form.

    >>> gelu([-1, 0, 1]).round(4)
    array([-0.1588,  0.    ,  0.8412])
    """
    z = as_floats(z)
    return 0.5 * z * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z * z * z)))


def softmax(z: Array) -> Array:
    """Turn scores into probabilities that add up to 1, along the last axis.

    >>> softmax([0, np.log(3)])
    array([0.25, 0.75])
    """
    z = _several(as_floats(z))
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _several(z: Array) -> Array:
    if not z.ndim:
        raise ValueError("softmax needs several scores, but got one number. Use sigmoid for one.")
    return z
