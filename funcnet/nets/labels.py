"""Class labels: whole numbers from 0, of any type."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.labels import class_rows, guard_accuracy, guard_one_hot
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats


@guard_one_hot
def one_hot(labels: Array, classes: int) -> Array:
    """For each of `labels`, a row of `classes` zeros with a 1 at that place.

    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    return np.astype(labels[..., None] == np.arange(classes, dtype=float), float)


def as_one_hot(predicted: ArrayLike, expected: ArrayLike) -> tuple[Array, Array]:
    """Rows of class probabilities, and targets of the same shape."""
    predicted, expected = class_rows(predicted, expected)
    if expected.shape != predicted.shape:
        expected = one_hot(expected, predicted.shape[-1])
    return predicted, as_floats(expected, predicted.dtype)


@guard_accuracy
def accuracy(predicted: Array, expected: Array) -> float:
    """The share of examples whose predicted class is the expected one.

    For each example, `predicted` has a label, a row of probabilities of which the greatest counts,
    or a single output that is judged at 0.5. `expected` has a label or a one-hot row.

    >>> accuracy([[0.9, 0.1], [0.6, 0.4]], [0, 1])
    0.5
    >>> accuracy([0, 2, 1, 1], [0, 2, 1, 2])
    0.75
    """
    return float(np.mean(predicted == expected))
