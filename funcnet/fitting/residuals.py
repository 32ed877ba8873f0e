"""A curve's errors and their Jacobian: exact where the model can be traced, else by secants."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from toolz import compose_left

from funcnet.native.compiled import fastest
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import cheap_jacobian
from funcnet.symbolic.quote import quoted

EPSILON = float(np.finfo(float).eps)
CALLS_IN_A_FIT = 50
_CLEAR, _STRAIGHT = 1e-8, 1e-3  # a secant should move the errors by between these shares

OfVector = Callable[[Array], Array]
T = TypeVar("T")


@stored_by_fields
class Bounds(NamedTuple):
    low: Array
    high: Array

    def clip(self, v: Array) -> Array:
        return np.minimum(np.maximum(v, self.low), self.high)

    def hold(self, v: Array) -> bool:
        return bool(self.clip(v).tolist() == v.tolist())


class Residuals(NamedTuple):
    """Functions of the vector of weights. A call may write over what the last one gave."""

    error: Callable[[Array], float]  # the length of the errors
    table: Callable[[Array], Sequence[Array]]  # as from `with_products`
    size: float  # the length of the targets, which sets how the errors are rounded
    terms: int  # how many errors there are
    rounding: float = EPSILON  # of the slopes


def length(vector: Array) -> float:
    return math.sqrt(np.einsum("i,i", vector, vector))  # BLAS would wake its threads


def remembering(f: Callable[[Array], T]) -> Callable[[Array], T]:
    """`f`, which gives its last answer again when it is asked about the same point."""
    last: dict[bytes, T] = {}

    def remembered(v: Array) -> T:
        if (key := v.tobytes()) not in last:
            last.clear()
            last[key] = f(v)
        return last[key]

    return remembered


def tabled(table: Callable[[Array], Sequence[Array]], size: float, count: int) -> Residuals:
    """Where the errors cost about as much alone as with their slopes."""
    table = remembering(table)
    return Residuals(lambda v: math.sqrt(table(v)[1].item(0)), table, size, count)


def residuals_of(
    errors: OfVector, start: Array, bounds: Bounds, size: float, count: int
) -> Residuals:
    exact = partial(exact_table, errors)
    with suppress(TraceError):
        return tabled(fastest(quoted(exact, (start,), abstract=True), CALLS_IN_A_FIT), size, count)
    if not np.array_equal(errors(start), errors(start), equal_nan=True):
        raise ValueError(
            "Expected a model that gives the same result each time, but this one draws random "
            "numbers or changes as it runs. Make any draws once, outside the model."
        )
    total = remembering(partial(_or_nan, errors, count))
    error = compose_left(total, length)
    with suppress(TraceError):
        exact(start)  # a model that branches on its weights is traced anew at each point
        return Residuals(error, remembering(exact), size, count)
    secants = remembering(partial(_secant_table, total, bounds, size))
    return Residuals(error, secants, size, count, EPSILON ** (2 / 3))


def with_products(table: Array) -> tuple[Array, Array]:
    """The errors, over a row of their slopes along each weight; and each row times each."""
    return table, table @ table.T


def exact_table(errors: OfVector, v: Array) -> tuple[Array, Array]:
    """The slope of `s * errors` along `s` is the errors, so one call of the model gives both."""
    slopes = cheap_jacobian(lambda u: u[0] * errors(u[1:]))
    return with_products(slopes(np.concatenate([[1.0], v])).T)


def _or_nan(errors: OfVector, count: int, v: Array) -> Array:
    """At a wild trial point, `math` raises where NumPy gives NaN. Either way the step is cut."""
    try:
        return errors(v)
    except (ArithmeticError, ValueError):
        return np.full(count, np.nan)


def _secant_table(errors: OfVector, bounds: Bounds, size: float, v: Array) -> tuple[Array, Array]:
    here = errors(v)
    slope = partial(_secant, errors, bounds, v, here, size + length(here))
    return with_products(np.array([here, *map(slope, range(len(v)))]))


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
