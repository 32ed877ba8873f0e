"""The targets' scale, and folding scales into the weights after training."""

import numpy as np

from funcnet.fitting.scaling import Scale, moments_of
from funcnet.symbolic.expression.nodes import Array

_MOST_SHRUNK = 30  # times. With a unit smaller still, a far target's loss would seem to diverge.


def unscaled(columns: int) -> Scale:
    return Scale(np.zeros(columns), np.ones(columns))


def drawn_in(y: Array, weights: Array | None) -> Array:
    """The targets to take a scale from: far ones are clipped, and the rest shrunk to match.

    A unit set by a few far targets would make every step too coarse for the others, and every
    gain on them smaller than `tol`. Far targets also shake the steps, which calls for finer ones.
    """
    low, high = np.quantile(y, [0.05, 0.95], axis=0, weights=weights, method="inverted_cdf")
    reach = np.where(high > low, high - low, np.inf)
    clipped: Array = np.clip(y, low - reach, high + reach)
    if (clipped == y).all():
        return y
    bulk, whole = moments_of(clipped, weights), moments_of(y, weights)
    share = np.divide(bulk.variance, whole.variance, np.ones(len(low)), where=bulk.variance > 0)
    factor = np.maximum(share**0.25, 1 / (_MOST_SHRUNK * share**0.5))
    shrunk: Array = bulk.mean + (clipped - bulk.mean) * factor
    return shrunk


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
