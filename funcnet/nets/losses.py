"""Losses: how wrong the predictions are, as one number. Each is a mean over the rows."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from funcnet.checks.targets import alike, check_distributions, check_probabilities
from funcnet.nets.labels import as_one_hot
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.tracing.tracer import times

Loss: TypeAlias = Callable[[Array, Array], Array]


def mean_squared_error(predicted: Array, expected: Array) -> Array:
    """The mean of the squared differences.

    >>> print(mean_squared_error([1, 2], [1, 4]))
    2.0
    """
    predicted, expected = alike(predicted, expected)
    return np.mean((predicted - expected) ** 2)


def mean_absolute_error(predicted: Array, expected: Array) -> Array:
    """The mean size of the differences.

    >>> print(mean_absolute_error([1, 2], [1, 4]))
    1.0
    """
    predicted, expected = alike(predicted, expected)
    return np.mean(abs(predicted - expected))


def huber(predicted: Array, expected: Array) -> Array:
    """Half the squared difference up to 1, and a straight line beyond: outliers pull less.

    >>> print(huber([0.5], [0]), huber([10], [0]))
    0.125 9.5
    """
    predicted, expected = alike(predicted, expected)
    gap = predicted - expected
    return np.mean(np.where(abs(gap) <= 1, gap**2 / 2, abs(gap) - 0.5))


@np.errstate(divide="ignore")
def cross_entropy(predicted: Array, expected: Array) -> Array:
    """Minus the log of the probability given to the right class: a label, or a one-hot row.

    >>> print(cross_entropy([[0.5, 0.25, 0.25]], [0]).round(4))
    0.6931
    """
    p, y = check_distributions(*as_one_hot(predicted, expected))
    return -np.mean(np.sum(times(y, np.log(p)), axis=-1))


@np.errstate(divide="ignore")
def binary_cross_entropy(predicted: Array, expected: Array) -> Array:
    """`cross_entropy` for yes or no, where each prediction is the probability of yes.

    >>> print(binary_cross_entropy([0.5, 0.5], [0, 1]).round(4))
    0.6931
    """
    p, y = check_probabilities(*alike(predicted, expected))
    return -np.mean(times(y, np.log(p)) + times(1 - y, np.log(1 - p)))
