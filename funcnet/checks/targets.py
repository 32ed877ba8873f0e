"""Checks on the arguments of the losses. Under tracing, they see the values of that one call."""

import numpy as np
from numpy.typing import ArrayLike

from funcnet.symbolic.errors import CheckError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.frames import check_aligned
from funcnet.symbolic.tracing.tracer import example_of, is_traced

_SLACK = 1e-2  # rows of probabilities may have been rounded for printing


def as_vector(rows: Array) -> Array:
    """A single column as a vector."""
    return rows.reshape(len(rows)) if rows.shape[1:] == (1,) else rows


def alike(predicted: ArrayLike, expected: ArrayLike) -> tuple[Array, Array]:
    """Return both as floats of one shape."""
    check_aligned({"predicted": predicted, "expected": expected})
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
    check_aligned({"predicted": predicted, "expected": expected})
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
