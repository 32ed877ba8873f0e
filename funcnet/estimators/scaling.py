"""Standardising columns for training, and folding that into the weights afterwards."""

from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import Array

_FARTHEST = 8  # units from the mean; a rarely used column's few values would lie much farther


class Moments(NamedTuple):
    """Of each column, over all the rows seen so far."""

    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array


class Scale(NamedTuple):
    """A standard value is `(value - shift) / unit`. A constant column's unit is infinite."""

    shift: Array
    unit: Array

    def apply(self, rows: Array, dtype: type) -> Array:
        return np.multiply(rows - self.shift, 1 / self.unit, out=np.empty(rows.shape, dtype))


def unscaled(columns: int) -> Scale:
    return Scale(np.zeros(columns), np.ones(columns))


def moments_of(rows: Array, weights: Array | None, earlier: Moments | None = None) -> Moments:
    weights = np.ones(len(rows)) if weights is None else weights
    used, total = rows if weights.all() else rows[weights > 0], float(weights.sum())
    mean = np.einsum("i,ij", weights, rows) / total
    variance = np.einsum("i,ij", weights, (rows - mean) ** 2) / total
    new = Moments(total, mean, variance, used.min(axis=0), used.max(axis=0))
    return _merged(earlier, new) if earlier else new


def _merged(a: Moments, b: Moments) -> Moments:
    share, gap = b.weight / (a.weight + b.weight), b.mean - a.mean
    variance = (1 - share) * (a.variance + share * gap**2) + share * b.variance
    extremes = np.minimum(a.low, b.low), np.maximum(a.high, b.high)
    return Moments(a.weight + b.weight, a.mean + share * gap, variance, *extremes)


def scale_of(m: Moments) -> Scale:
    unit = np.maximum(np.sqrt(m.variance), np.maximum(m.high - m.mean, m.mean - m.low) / _FARTHEST)
    constant = m.high - m.low <= 1e-14 * abs(m.mean)  # but for rounding
    return Scale(m.mean, np.where(constant, np.inf, unit))


def folded(matrices: list[Array], inputs: Scale, outputs: Scale) -> list[Array]:
    """Matrices for raw inputs and outputs, from those for standard ones."""
    matrices = [np.array(matrix, float) for matrix in matrices]
    first, last = matrices[0], matrices[-1]
    first[:-1] /= inputs.unit[:, None]
    first[-1] -= inputs.shift @ first[:-1]
    last *= outputs.unit
    last[-1] += outputs.shift
    return matrices


def unfolded(matrices: list[Array], inputs: Scale, outputs: Scale, unused: Array) -> list[Array]:
    """The inverse of `folded`. Constant columns get their weights from `unused`."""
    matrices = [np.array(matrix, float) for matrix in matrices]
    first, last, live = matrices[0], matrices[-1], np.isfinite(inputs.unit)
    last[-1] -= outputs.shift
    last /= outputs.unit
    first[-1] += inputs.shift @ first[:-1]
    first[:-1] *= np.where(live, inputs.unit, 0)[:, None]
    first[:-1][~live] = unused[:-1][~live]
    return matrices
