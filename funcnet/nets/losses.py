"""Losses: how wrong the predictions are, as one number. Each is a mean over the rows.

`times` is multiplication in which 0 times anything is 0, even the log of 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.targets import (
    Scalar,
    alike,
    check_distributions,
    check_probabilities,
    guard_loss,
)
from funcnet.nets.labels import as_one_hot
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.tracing.tracer import times

Loss: TypeAlias = Callable[[Array, Array], Array | Any]  # one number, plain or traced


@guard_loss(alike)
def mean_squared_error(predicted: Array, expected: Array) -> Scalar:
    """The mean of the squared differences between `predicted` and `expected`, of one shape.

    >>> print(mean_squared_error([1, 2], [1, 4]))
    2.0
    """
    return np.mean((predicted - expected) ** 2)


@guard_loss(alike)
def mean_absolute_error(predicted: Array, expected: Array) -> Scalar:
    """The mean size of the differences between `predicted` and `expected`, of one shape.

    >>> print(mean_absolute_error([1, 2], [1, 4]))
    1.0
    """
    return np.mean(abs(predicted - expected))


@guard_loss(alike)
def huber(predicted: Array, expected: Array) -> Scalar:
    """Half the squared difference up to 1, and a straight line beyond: outliers pull less.

    `predicted` and `expected` have one shape.

    >>> print(huber([0.5], [0]), huber([10], [0]))
    0.125 9.5
    """
    gap = predicted - expected
    return np.mean(np.where(abs(gap) <= 1, gap**2 / 2, abs(gap) - 0.5))


@guard_loss(as_one_hot, check_distributions)
def cross_entropy(predicted: Array, expected: Array) -> Scalar:
    """Minus the log of the probability given to the right class.

    `predicted` has a row of probabilities for each example, and `expected` a label from 0 or a
    one-hot row.

    >>> print(cross_entropy([[0.5, 0.25, 0.25]], [0]).round(4))
    0.6931
    """
    return -np.mean(np.sum(times(expected, np.log(predicted)), axis=-1))


@guard_loss(alike, check_probabilities)
def binary_cross_entropy(predicted: Array, expected: Array) -> Scalar:
    """`cross_entropy` for yes or no.

    `predicted` is each example's probability of yes, and `expected` is 1 for yes and 0 for no.

    >>> print(binary_cross_entropy([0.5, 0.5], [0, 1]).round(4))
    0.6931
    """
    yes = times(expected, np.log(predicted))
    no = times(1 - expected, np.log(1 - predicted))
    return -np.mean(yes + no)
