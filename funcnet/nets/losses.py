"""A loss says how wrong the predictions are, as one number. Each is a mean over the rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.guards import guard, whole_number
from funcnet.checks.targets import (
    alike,
    as_labels,
    check_distributions,
    check_probabilities,
    checked_labels,
    class_rows,
)
from funcnet.nets.activations import Floats
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.tracer import times


@guard(checked_labels, classes=whole_number)
def one_hot(labels: ArrayLike, classes: int) -> Array:
    """For each of `labels`, a row of `classes` zeros with a 1 at that place.

    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    return np.astype(np.expand_dims(labels, -1) == np.arange(classes, dtype=float), float)


def accuracy(predicted: ArrayLike, expected: ArrayLike) -> float:
    """The share of examples whose predicted class is the expected one.

    For each example, `predicted` has a label, a row of probabilities of which the greatest counts,
    or a single output that is judged at 0.5. `expected` has a label or a one-hot row.

    >>> accuracy([[0.9, 0.1], [0.6, 0.4]], [0, 1])
    0.5
    >>> accuracy([0, 2, 1, 1], [0, 2, 1, 2])
    0.75
    """
    chosen, right = as_labels(predicted, expected)
    return float(np.mean(chosen == right))


Loss: TypeAlias = Callable[[Array, Array], Array | Any]  # one number, plain or traced


@guard(alike)
def mean_squared_error(predicted: Floats, expected: Floats) -> Floats:
    """The mean of the squared differences between `predicted` and `expected`, of one shape.

    >>> print(mean_squared_error([1, 2], [1, 4]))
    2.0
    """
    misses = np.squeeze(predicted) - np.squeeze(expected)
    return np.mean(misses**2)


@guard(alike)
def mean_absolute_error(predicted: Floats, expected: Floats) -> Floats:
    """The mean size of the differences between `predicted` and `expected`, of one shape.

    >>> print(mean_absolute_error([1, 2], [1, 4]))
    1.0
    """
    return np.mean(abs(np.squeeze(predicted) - np.squeeze(expected)))


@guard(alike)
def huber(predicted: Floats, expected: Floats) -> Floats:
    """Half the squared difference up to 1, and a straight line beyond: outliers pull less.

    `predicted` and `expected` have one shape.

    >>> print(huber([0.5], [0]), huber([10], [0]))
    0.125 9.5
    """
    gap = np.squeeze(predicted) - np.squeeze(expected)
    return np.mean(np.where(abs(gap) <= 1, gap**2 / 2, abs(gap) - 0.5))


@guard(class_rows, check_distributions)
def cross_entropy(predicted: Floats, expected: Floats) -> Floats:
    """Minus the log of the probability given to the right class.

    `predicted` has a row of probabilities for each example, and `expected` a label from 0 or a
    one-hot row.

    >>> print(cross_entropy([[0.5, 0.25, 0.25]], [0]).round(4))
    0.6931
    """
    *rows, classes = np.shape(predicted)
    if np.shape(expected) != np.shape(predicted):
        expected = one_hot(np.reshape(expected, rows), classes)
    return -np.mean(np.sum(times_log(expected, predicted), axis=-1))


@guard(alike, check_probabilities)
def binary_cross_entropy(predicted: Floats, expected: Floats) -> Floats:
    """`cross_entropy` for yes or no.

    `predicted` is each example's probability of yes, and `expected` is 1 for yes and 0 for no.

    >>> print(binary_cross_entropy([0.5, 0.5], [0, 1]).round(4))
    0.6931
    """
    p, y = np.squeeze(predicted), np.squeeze(expected)
    return -np.mean(times_log(y, p) + times_log(1 - y, 1 - p))


def times_log(y: Floats, p: Floats) -> Floats:
    """Return `y * log(p)`, which is 0 where `y` is 0, even if `p` is 0 too."""
    with np.errstate(divide="ignore"):
        logs = np.log(p)
    return times(as_floats(y, logs.dtype), logs)
