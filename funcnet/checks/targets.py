"""These check the predictions and targets of a loss, and convert them to one shape or to labels.

Under tracing, they see the values of that one call.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.symbolic.errors import CheckError
from funcnet.symbolic.expression.lookup import position, position_value
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats, listed
from funcnet.symbolic.tracing.rows import check_aligned
from funcnet.symbolic.tracing.trace import current, lift
from funcnet.symbolic.tracing.tracer import Tracer, example_of, is_traced

_SLACK = 1e-2  # rows of probabilities may have been rounded for printing


def as_vector(rows: Array) -> Array:
    """A single column as a vector."""
    return rows.reshape(len(rows)) if rows.shape[1:] == (1,) else rows


def _aligned(predicted: ArrayLike, expected: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    check_aligned({"predicted": predicted, "expected": expected})
    return listed(predicted), listed(expected)


def alike(predicted: ArrayLike, expected: ArrayLike) -> tuple[Array, Array]:
    """Return both as floats of one shape."""
    predicted, expected = _aligned(predicted, expected)
    predicted = as_vector(as_floats(predicted))
    expected = as_vector(as_floats(expected, predicted.dtype))
    if predicted.size == expected.size == 1:
        return predicted.reshape(()), expected.reshape(())
    if predicted.shape != expected.shape or not predicted.size:
        raise ValueError(
            f"Expected predictions and targets of one shape, not empty, but got {predicted.shape} "
            f"and {expected.shape}. Give the model one output for each target; for class labels, "
            "use cross_entropy."
        )
    return predicted, expected


def _outside(x: Array) -> Array:
    return x[(x < 0) | (x > 1 + 1e-6)]


def _off_total(x: Array) -> Array:
    totals = np.asarray(x.sum(axis=-1))
    return np.extract(abs(totals - 1) > _SLACK, totals)


def _check_order(predicted: Array, expected: Array) -> None:
    if is_traced(predicted) or not np.isin(predicted, (0, 1)).all():
        return
    if (example_of(expected) % 1 > 0).any():
        raise CheckError(
            "Expected the order (predicted, expected), but the first argument is all 0s and 1s, "
            "and the second has fractions. Swap them."
        )


def check_distributions(predicted: Array, expected: Array) -> None:
    p = example_of(predicted)
    y = example_of(expected) if expected.shape == p.shape else np.ones(1)  # one_hot checks labels
    if _outside(p).size or _off_total(p).size:
        came = f"hold {_outside(p)[0]:g}" if _outside(p).size else f"add up to {_off_total(p)[0]:g}"
        raise CheckError(
            f"cross_entropy expects rows of probabilities that add up to 1, but these {came}. "
            "End the model with softmax; or, for one output, use sigmoid and binary_cross_entropy."
        )
    if _outside(y).size or _off_total(y).size:
        raise CheckError(
            "cross_entropy expects labels, or one-hot rows that add up to 1, but the targets are "
            "neither. If a row can have several classes, use sigmoid and binary_cross_entropy."
        )
    _check_order(predicted, y)


def check_probabilities(predicted: Array, expected: Array) -> None:
    for name, values, advice in (
        ("predictions", predicted, "End the model with sigmoid."),
        ("targets", expected, "Here labels run from 0, for no, to 1, for yes."),
    ):
        if (bad := _outside(np.asarray(example_of(values)))).size:
            raise CheckError(f"Expected {name} from 0 to 1, but one is {bad[0]:g}. {advice}")
    _check_order(predicted, expected)


def class_rows(predicted: ArrayLike, expected: ArrayLike) -> tuple[Array, Array]:
    """Rows of class probabilities; and for each, a row of the same length or a label."""
    predicted, expected = _aligned(predicted, expected)
    predicted, expected = as_floats(predicted), as_floats(expected)
    if predicted.shape[-1:] <= (1,) or not predicted.size:
        raise ValueError(
            f"Expected rows of two or more class probabilities, but got shape {predicted.shape}. "
            "For a single output, use sigmoid and binary_cross_entropy."
        )
    if expected.shape in (predicted.shape[:-1], (*predicted.shape[:-1], 1)):
        return predicted, expected.reshape(predicted.shape[:-1])
    if expected.shape != predicted.shape:
        raise ValueError(
            f"Expected a label or a one-hot row for each row of {predicted.shape} predictions, but "
            f"got shape {expected.shape}. The order is (predicted, expected)."
        )
    return predicted, expected


def checked_labels(labels: ArrayLike, classes: int) -> tuple[Array, int]:
    if not is_traced(labels):
        return _labels(as_floats(labels), classes), classes
    checked = Tracer(current().check(position(lift(labels), classes, label=True)))
    return as_floats(checked, current().precision), classes


def as_labels(predicted: ArrayLike, expected: ArrayLike) -> tuple[Array, Array]:
    """Return both as labels. A prediction with a NaN in it becomes -1, which is always wrong."""
    predicted, expected = _aligned(predicted, expected)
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
