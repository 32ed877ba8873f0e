"""Slopes from values alone. Any Python function will do: nothing here looks inside it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.checks.guards import Function, function, guard, or_none, positive
from funcnet.checks.learning import apart, of_one_number, one_number
from funcnet.learn.secants import best_secant
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.trees import Nest


@guard(apart, f=of_one_number, xmin=one_number, xmax=one_number)
def secant_slope(f: Callable[[float], float], xmin: float, xmax: float) -> float:
    """Rise over run: the slope of the line through `f` at `xmin` and at `xmax`, which must differ.

    >>> secant_slope(lambda x: x * x, 1, 3)
    4.0
    """
    return (f(xmax) - f(xmin)) / (xmax - xmin)


@guard(f=function, x=one_number, dx=or_none(positive))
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


@guard(f=function)
def approx_gradient(f: Function, v: Nest, dx: float | None = None) -> Nest:
    """`approx_derivative` of `f`, with this `dx`, along every coordinate of `v`.

    `v` is a number, an array, or tuples, lists and dicts of them. The result has its structure.

    >>> approx_gradient(lambda v: v[0] * v[1], [3, 7], dx=0.5)
    [7.0, 3.0]
    """
    point, rebuild = flatten(v)
    slopes: Any = [
        approx_derivative(section(f, rebuild, point, i), x, dx) for i, x in enumerate(point)
    ]
    return rebuild(slopes)


def slopes_given(name: str, slopes: Nest) -> Nest:
    """Refuse a gradient function where its value at a point is wanted."""
    if callable(slopes) and not isinstance(slopes, tuple):
        raise TypeError(
            f"Expected {name} to be the slopes at a point, but got a function. "
            "Call it at that point first, as in gradient(f)(v)."
        )
    return slopes


def section(f: Function, rebuild: Function, point: Array, i: int) -> Function:
    """Return `f` as a function of coordinate `i` alone, with the others as they are in `point`."""
    is_moved = np.arange(len(point)) == i
    return lambda x: f(rebuild(np.where(is_moved, x, point)))
