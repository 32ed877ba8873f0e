"""Converting predictions and targets to class labels, which are whole numbers from 0."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.targets import alike, as_vector, class_rows
from funcnet.symbolic.expression.lookup import position, position_value
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.frames import check_aligned
from funcnet.symbolic.tracing.trace import current, lift
from funcnet.symbolic.tracing.tracer import Tracer, is_traced


def checked_labels(labels: ArrayLike, classes: int) -> tuple[Array, int]:
    if not is_traced(labels):
        return _labels(as_floats(labels), classes), classes
    checked = Tracer(current().check(position(lift(labels), classes, label=True)))
    return as_floats(checked, current().precision), classes


def as_labels(predicted: ArrayLike, expected: ArrayLike) -> tuple[Array, Array]:
    """Return both as labels. A prediction with a NaN in it becomes -1, which is always wrong."""
    check_aligned({"predicted": predicted, "expected": expected})
    predicted, expected = as_vector(as_floats(predicted)), as_floats(expected)
    if _are_labels(predicted, expected):
        return _from_labels(predicted, as_vector(expected))
    if predicted.ndim <= 1 and (expected.ndim or not predicted.ndim):
        return _from_one_output(*alike(predicted, expected))
    return _from_probabilities(*class_rows(predicted, expected))


def _labels(values: Array, classes: int) -> Array:
    return np.asarray(position_value(values, classes, label=True))


def _are_labels(predicted: Array, expected: Array) -> bool:
    """Whether the predictions are whole numbers from 0, and can't be a row for each target."""
    if predicted.ndim > expected.ndim or not predicted.size or not expected.size:
        return False
    if predicted.ndim == expected.ndim > 1:  # either maps of labels, or rows against one-hot rows
        if predicted.shape != expected.shape or max(predicted.max(), expected.max()) <= 1:
            return False
        if expected.max() <= 1 and (abs(expected.sum(axis=-1) - 1) <= 0.01).all():
            return False
    return bool(np.all(_is_label(predicted)))


def _is_label(values: Array) -> Array:
    return np.asarray(np.isfinite(values) & (values >= 0) & (values == values.round()))


def _from_labels(predicted: Array, expected: Array) -> tuple[Array, Array]:
    if expected.ndim and expected.shape[:-1] == predicted.shape and expected.shape[-1] > 1:
        return _labels(predicted, expected.shape[-1]), _hot_places(expected)
    predicted, expected = alike(predicted, expected)
    if (odd := np.extract(~_is_label(expected), expected)).size:
        raise ValueError(
            f"Expected labels as the targets, but one is {odd[0]:g}. "
            "Number the classes from 0, in whole numbers."
        )
    return predicted, expected


def _from_one_output(predicted: Array, expected: Array) -> tuple[Array, Array]:
    if expected.max() > 1:
        raise ValueError(
            f"Expected labels 0 and 1 for a single output, but one is {expected.max():g}. "
            "For more classes, pass a label or a row of probabilities for each example."
        )
    return np.where(np.isnan(predicted), -1, predicted >= 0.5), _labels(expected, 2)


def _from_probabilities(predicted: Array, expected: Array) -> tuple[Array, Array]:
    likeliest = np.where(np.isnan(predicted).any(axis=-1), -1, predicted.argmax(axis=-1))
    if expected.shape == predicted.shape:
        return likeliest, _hot_places(expected)
    return likeliest, _labels(expected, predicted.shape[-1])


def _hot_places(rows: Array) -> Any:
    if not (abs(rows.sum(axis=-1) - 1) <= 0.01).all():
        raise ValueError(
            "Expected labels or one-hot rows, but the targets' rows don't add up to 1. If a row "
            "can have several classes, judge each output alone: accuracy(p.ravel(), y.ravel())."
        )
    return rows.argmax(axis=-1)
