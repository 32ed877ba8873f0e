"""Class labels: whole numbers from 0, of any type."""

import numpy as np

from funcnet.checks.options import whole_number
from funcnet.checks.targets import alike, as_vector
from funcnet.symbolic.expression.lookup import position, position_value
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.trace import current, lift
from funcnet.symbolic.tracing.tracer import Tracer, is_traced


def one_hot(labels: Array, classes: int) -> Array:
    """For each label, a row of zeros with a 1 at that place.

    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    places = np.arange(whole_number("classes", classes), dtype=float)
    if is_traced(labels):
        checked = as_floats(
            Tracer(position(lift(labels), len(places), label=True)), current().precision
        )
    else:
        checked = position_value(as_floats(labels), len(places), label=True)
    return (checked[..., None] == places).astype(float)


def as_one_hot(predicted: Array, expected: Array) -> tuple[Array, Array]:
    """Rows of class probabilities, and targets of the same shape."""
    predicted, expected = as_floats(predicted), as_floats(expected)
    if predicted.shape[-1:] <= (1,) or not predicted.size:
        raise ValueError(
            f"Expected rows of two or more class probabilities, but got shape {predicted.shape}. "
            "For a single output, use binary_cross_entropy."
        )
    if expected.shape in (predicted.shape[:-1], (*predicted.shape[:-1], 1)):
        expected = one_hot(expected.reshape(predicted.shape[:-1]), predicted.shape[-1])
    if expected.shape != predicted.shape:
        raise ValueError(
            f"Expected a label or a one-hot row for each row of {predicted.shape} predictions, but "
            f"got shape {expected.shape}. The order is (predicted, expected)."
        )
    return predicted, as_floats(expected, predicted.dtype)


def accuracy(predicted: Array, expected: Array) -> float:
    """The share of rows whose likeliest class is the right one. A single output is judged at 0.5.

    >>> accuracy([[0.9, 0.1], [0.6, 0.4]], [0, 1])
    0.5
    """
    predicted = as_vector(as_floats(predicted))
    if predicted.ndim <= 1 and (np.ndim(expected) or not predicted.ndim):
        predicted, expected = alike(predicted, expected)
        if expected.max() > 1:
            raise ValueError(
                f"Expected labels 0 and 1 for a single output, but one is {expected.max():g}. "
                "For more classes, pass a row of probabilities for each example."
            )
        right = (predicted >= 0.5) == position_value(expected, 2, label=True)
        return float(np.mean(right & ~np.isnan(predicted)))
    predicted, expected = as_one_hot(predicted, expected)
    if (abs(expected.sum(axis=-1) - 1) > 0.01).any():
        raise ValueError(
            "Expected labels or one-hot rows, but the targets' rows don't add up to 1. If a row "
            "can have several classes, judge each output alone: accuracy(p.ravel(), y.ravel())."
        )
    right = predicted.argmax(axis=-1) == expected.argmax(axis=-1)
    return float(np.mean(right & ~np.isnan(predicted).any(axis=-1)))
