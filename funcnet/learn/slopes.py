"""Slopes from values alone. Any Python function will do: nothing here looks inside it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.checks.options import real_number
from funcnet.checks.secants import along, as_number, best_secant, check_run
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.trees import Tree

Function = Callable[[Any], Any]


def secant_slope(f: Function, xmin: float, xmax: float) -> float:
    """Rise over run: the slope of the line through two points of `f`.

    >>> secant_slope(lambda x: x * x, 1, 3)
    4.0
    """
    xmin, xmax = check_run(xmin, xmax)
    return (as_number(f(xmax)) - as_number(f(xmin))) / (xmax - xmin)


def approx_derivative(f: Function, x: float, dx: float | None = None) -> float:
    """The secant slope from `x - dx` to `x + dx`. Without `dx`, a good one is searched for.

    >>> approx_derivative(lambda x: x**3, 2, dx=0.5)
    12.25
    >>> round(approx_derivative(lambda x: x**3, 2), 6)
    12.0
    """
    x = as_number(x)
    if dx is None:
        return best_secant(f, x).slope
    dx = real_number("dx", dx, strict=True)
    return secant_slope(f, x - dx, x + dx)


def approx_gradient(f: Function, v: Tree, dx: float | None = None) -> Tree:
    """`approx_derivative` along every coordinate of `v`, in the shape of `v`.

    >>> approx_gradient(lambda v: v[0] * v[1], [3, 7], dx=0.5)
    [7.0, 3.0]
    """
    point, unravel = ravel(v)
    slopes = [approx_derivative(along(f, point, i, unravel), x, dx) for i, x in enumerate(point)]
    return unravel(np.array(slopes))
