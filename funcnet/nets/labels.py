"""Class labels: whole numbers from 0, of any type."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.guards import guard, whole_number
from funcnet.checks.labels import as_labels, checked_labels
from funcnet.symbolic.expression.nodes import Array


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
