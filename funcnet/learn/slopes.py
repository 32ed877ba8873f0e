"""Slopes from values alone. Any Python function will do: nothing here looks inside it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.secants import best_secant
from funcnet.checks.slopes import guard_derivative, guard_gradient, guard_secant
from funcnet.symbolic.expression.nodes import Array

Function: TypeAlias = Callable[[Any], Any]


@guard_secant
def secant_slope(f: Callable[[float], float], xmin: float, xmax: float) -> float:
    """Rise over run: the slope of the line through `f` at `xmin` and at `xmax`, which must differ.

    >>> secant_slope(lambda x: x * x, 1, 3)
    4.0
    """
    return (f(xmax) - f(xmin)) / (xmax - xmin)


@guard_derivative
def approx_derivative(f: Function, x: float, dx: float | None = None) -> float:
    """The secant slope of `f` from `x - dx` to `x + dx`. Without `dx`, a good one is searched for.

    >>> approx_derivative(lambda x: x**3, 2, dx=0.5)
    12.25
    >>> round(approx_derivative(lambda x: x**3, 2), 6)
    12.0
    """
    if dx is None:
        return best_secant(secant_slope, f, x).slope
    return secant_slope(f, x - dx, x + dx)


@guard_gradient
def approx_gradient(f: Function, v: Array, dx: float | None = None) -> Array:
    """`approx_derivative` of `f`, with this `dx`, along every coordinate of `v`.

    `v` is a number, an array, or tuples, lists and dicts of them. The result has its structure.

    >>> approx_gradient(lambda v: v[0] * v[1], [3, 7], dx=0.5)
    [7.0, 3.0]
    """
    return np.array([approx_derivative(along(f, v, i), x, dx) for i, x in enumerate(v)])


def along(f: Function, v: Array, i: int) -> Function:
    """`f` as a function of coordinate `i` alone, with the others as they are in `v`."""

    def section(x: float) -> Any:
        moved = v.copy()
        moved[i] = x
        return f(moved)

    return section
