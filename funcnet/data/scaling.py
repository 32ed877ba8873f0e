"""This standardises columns, by the one rule that `make_scaler` and the estimators share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from funcnet.data.ids import FAR_FROM_ZERO
from funcnet.data.parts import (
    Columns,
    are_rows,
    as_numbers,
    checked_rows,
    matched,
    named,
    shapes_of,
)
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.trees import assemble_tree, leaves, structure_of

_LARGEST = 1e150  # its square is still a number
_RARELY = 1 / 64  # of the rows. The few values of a column used so rarely lie 8 deviations out.
_SAMPLE = 255  # rows, in which a column's usual value is sought


@stored_by_fields
class Moments(NamedTuple):
    """The statistics of each column, over all the rows seen so far."""

    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array
    usual: Array | float = 0.0  # the value of most rows, if most have one value
    ties: Array | float = 0.0  # the weight of the rows that have it


@stored_by_fields
class Scale(NamedTuple):
    """A standard value is `(value - shift) / unit`. A constant column's unit is infinite."""

    shift: Array
    unit: Array

    def apply(self, rows: Array, dtype: type) -> Array:
        standard: Array = np.empty(rows.shape, dtype)
        np.multiply(rows - self.shift, 1 / self.unit, out=standard)
        return standard


def make_scaler(inputs: Any) -> Callable[[Any], Any]:
    """The closure that standardises an example, or rows of them, by the columns of `inputs`.

    Each column is centred and divided by its standard deviation. A constant column becomes 0,
    and one that is rarely used is divided by more, so that its few values don't explode.
    Of a dict, every part is standardised. To spare ids, make a scaler for each other part.

    >>> scale = make_scaler([[1, 1000], [3, 5000]])
    >>> scale([3, 2000])
    array([ 1. , -0.5])
    """
    rows, columns = checked_rows("inputs", inputs)
    return scaler(shapes_of(rows), columns, [_scale(*x) for x in named("inputs", rows).items()])


def _scale(name: str, rows: Array) -> Scale:
    check_size(name, table := rows.reshape(len(rows), -1))
    return Scale(*(part.reshape(rows.shape[1:]) for part in scale_of(moments_of(table, None))))


@closure_maker()
def scaler(shapes: Any, columns: Columns, scales: list[Scale]) -> Callable[[Any], Any]:
    """Return the closure that standardises each part of an example by its scale."""
    factors = [1 / unit for _, unit in scales]
    types = [
        DOUBLE if (abs(shift) / unit > FAR_FROM_ZERO).any() else None for shift, unit in scales
    ]

    def scale(example: Any) -> Any:
        x = as_numbers("inputs", matched("inputs", example, shapes), columns)
        are_rows(x, shapes)
        each = zip(map(as_floats, leaves(x), types), scales, factors, strict=True)
        return assemble_tree(structure_of(x), ((part - by.shift) * k for part, by, k in each))

    return scale


def check_size(name: str, rows: Array) -> None:
    if rows.dtype.itemsize > 4 and max(rows.max(), -float(rows.min())) > _LARGEST:
        row, column = np.argwhere(abs(rows) > _LARGEST)[0]
        raise ValueError(
            f"Expected {name} smaller than {_LARGEST:g}, whose squares don't overflow, but row "
            f"{row}, column {column} is {rows[row, column]:g}. Divide the column by a constant, or "
            "if that value marks a missing one, fill it in."
        )


def moments_of(rows: Array, weights: Array | None, earlier: Moments | None = None) -> Moments:
    """The moments of `rows`, together with those of any `earlier` ones."""
    weights = np.ones(len(rows)) if weights is None else weights
    used, total = rows if weights.all() else rows[weights > 0], float(weights.sum())
    shares, gaps = weights / total, rows.astype(float)
    gaps -= (mean := np.einsum("i,ij", shares, gaps))
    variance = np.einsum("i,ij", shares, np.square(gaps, out=gaps))
    low, high = used.min(axis=0).astype(float), used.max(axis=0).astype(float)
    sample = np.sort(used[:: 1 + len(used) // _SAMPLE], axis=0)
    usual = sample[len(sample) // 2].astype(float)

    def ties_with(value: Array | float) -> Array:
        return np.asarray(np.einsum("i,ij", weights, rows == value))

    ties = ties_with(usual)
    if earlier is None:
        return Moments(total, mean, variance, low, high, usual, ties)
    old_ties = earlier.ties + (ties if (usual == earlier.usual).all() else ties_with(earlier.usual))
    share, gap = total / (earlier.weight + total), mean - earlier.mean
    return Moments(
        earlier.weight + total,
        earlier.mean + share * gap,
        (1 - share) * (earlier.variance + share * gap**2) + share * variance,
        np.minimum(earlier.low, low),
        np.maximum(earlier.high, high),
        np.where(old_ties > ties, earlier.usual, usual),
        np.maximum(old_ties, ties),
    )


def scale_of(m: Moments) -> Scale:
    """Return each column's mean and standard deviation, the latter raised if it is rarely used."""
    span, in_use = m.high - m.low, np.clip(1 - m.ties / m.weight, 1e-15, _RARELY)
    deviation = np.where(span > 1 / _LARGEST, np.sqrt(m.variance), span / 4)  # squares may vanish
    unit = np.minimum(deviation * np.sqrt(_RARELY / in_use), span)
    return Scale(m.mean, np.where(_is_constant(m) | (unit < 1e-300), np.inf, unit))


def _is_constant(m: Moments) -> Array:
    """Whether each column is one value but for rounding, be it to float64 or to float32.

    Times and ids may also differ only in the eighth digit. But they seldom repeat, and lack the
    long tail of digits that rounding to float32 leaves, as in 0.30000001192092896.
    """
    span, size, ends = m.high - m.low, abs(m.mean), np.array([m.low, m.high])
    with np.errstate(over="ignore"):
        rounded = (ends == ends.astype(np.float32)) & ((ends % 2**-8 != 0) | (size >= 2**53))
    repeats = m.ties > 0.3 * m.weight
    constant: Array = span <= size * np.where(repeats & rounded.any(axis=0), 2**-22, 1e-14)
    return constant
