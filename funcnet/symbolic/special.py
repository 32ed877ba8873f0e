"""Functions to write where those of NumPy or SciPy can't be traced."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import stop_gradient
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.trace import kind_of, lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.trees import leaves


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


def aref(table: ArrayLike, *indices: Any) -> Any:
    """`table[indices]`, also where the table is plain and an index is traced.

    NumPy doesn't let a plain array be indexed by a traced value, such as a loop's counter.

    >>> import funcnet as fn
    >>> prices = [10.0, 20.0, 50.0]
    >>> fn.gradient(lambda x: fn.fold(lambda s, k: s + x * aref(prices, k), 0, range(2)))(1.0)
    30.0
    """
    array = as_array(table)
    if not is_traced(array) and any(map(is_traced, leaves(indices))):
        array = traced(lift(array), kind_of(array))
    return array[indices]
