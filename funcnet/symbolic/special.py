"""Functions that NumPy lacks, and that SciPy's can't be traced for."""

import numpy as np
from numpy.typing import ArrayLike

from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import stop_gradient
from funcnet.symbolic.numbers import as_floats


def logsumexp(
    x: ArrayLike, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
) -> Array:
    """`log(sum(exp(x)))`, with no overflow. `axis` and `keepdims` are those of `np.sum`.

    A term of `-inf` counts for nothing, and has no slope.

    >>> print(logsumexp([1000.0, 1000.0, -np.inf]).round(3))
    1000.693
    """
    x = as_floats(x)
    if not x.size:
        return np.full_like(np.sum(x, axis, keepdims=keepdims), -np.inf)[()]
    peak = stop_gradient(np.max(x, axis, keepdims=True))
    is_nothing = peak == -np.inf
    with np.errstate(over="ignore"):
        powers = np.exp(x - np.where(np.abs(peak) < np.inf, peak, 0))
    total = np.log(np.where(is_nothing, 1, np.sum(powers, axis, keepdims=True))) + peak
    result: Array = total if keepdims else np.squeeze(total, axis)
    return result[()]
