"""A curve's errors and their Jacobian: exact where the model can be traced, else by secants."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from funcnet.native.compiled import fastest
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import jacobian
from funcnet.symbolic.quote import Expression, quoted

EPSILON = float(np.finfo(float).eps)
_USUAL_CALLS = 50  # in one fit
_CLEAR, _STRAIGHT = 1e-8, 1e-3  # a secant should move the errors by between these shares

OfVector = Callable[[Array], Array]


class Bounds(NamedTuple):
    low: Array
    high: Array

    def clip(self, v: Array) -> Array:
        return np.minimum(np.maximum(v, self.low), self.high)


class Residuals(NamedTuple):
    """Functions of the vector of weights."""

    errors: OfVector
    table: OfVector  # a row of the errors, then a row of their slopes along each weight
    size: float  # the length of the targets, which sets how the errors are rounded
    rounding: float = EPSILON  # of the slopes


def length(vector: Array) -> float:
    return float(np.sqrt(np.einsum("i,i", vector, vector)))  # BLAS would wake its threads


def remembering(f: OfVector) -> OfVector:
    """`f`, which gives its last answer again when it is asked about the same point."""
    last: dict[bytes, Array] = {}

    def remembered(v: Array) -> Array:
        if (key := v.tobytes()) not in last:
            last.clear()
            last[key] = f(v)
        return last[key]

    return remembered


def quoted_residuals(quoted_table: Expression, size: float) -> Residuals:
    table = remembering(fastest(quoted_table, _USUAL_CALLS))
    return Residuals(lambda v: table(v)[0], table, size)


def residuals_of(errors: OfVector, start: Array, bounds: Bounds, size: float) -> Residuals:
    exact = partial(exact_table, errors)
    with suppress(TraceError):
        return quoted_residuals(quoted(exact, (start,), blind=True), size)
    first = errors(start)
    if not np.array_equal(first, errors(start), equal_nan=True):
        raise ValueError(
            "Expected a model that gives the same result each time, but this one draws random "
            "numbers or changes as it runs. Make any draws once, outside the model."
        )
    total = remembering(partial(_or_nan, errors, len(first)))
    with suppress(TraceError):
        exact(start)  # a model that branches on its weights is traced anew at each point
        return Residuals(total, remembering(exact), size)
    secants = partial(_secant_table, total, bounds, size)
    return Residuals(total, remembering(secants), size, EPSILON ** (2 / 3))


def exact_table(errors: OfVector, v: Array) -> Array:
    """The slope of `s * errors` along `s` is the errors, so one call of the model gives both."""
    values, slopes = jacobian(lambda both: both[0] * errors(both[1]))((1.0, v))
    return np.concatenate([values[None], slopes.T])


def _or_nan(errors: OfVector, count: int, v: Array) -> Array:
    """At a wild trial point, `math` raises where NumPy gives NaN. Either way the step is cut."""
    try:
        return errors(v)
    except (ArithmeticError, ValueError):
        return np.full(count, np.nan)


def _secant_table(errors: OfVector, bounds: Bounds, size: float, v: Array) -> Array:
    here = errors(v)
    slope = partial(_secant, errors, bounds, v, here, size + length(here))
    return np.array([here, *map(slope, range(len(v)))])


def _secant(errors: OfVector, bounds: Bounds, v: Array, here: Array, size: float, i: int) -> Array:
    """The slopes along weight `i`. Its size may say nothing of its scale, so widths are tried."""
    step, slopes = np.zeros(len(v)), np.full(len(here), np.nan)
    step[i] = EPSILON ** (1 / 3) * (abs(v[i]) or 1)
    for _ in range(20):
        left, right = bounds.clip(v - step), bounds.clip(v + step)
        below, above = errors(left), errors(right)
        moved = length(above - here) + length(below - here)
        if np.isfinite(moved) and right[i] > left[i]:
            slopes = (above - below) / (right[i] - left[i])
        if _CLEAR * size <= moved <= _STRAIGHT * size:
            break
        step *= 100 if moved < _CLEAR * size else 0.01
    return slopes
