"""Gradient descent: step against the slope, until the ground is flat."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from toolz import iterate

from funcnet.checks.descent import Best, check_descent, floats_of, gave_up, like, lowest, watched
from funcnet.learn.slopes import Function, approx_gradient
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.trees import Tree, map_leaves


def vector_length(v: Tree) -> float:
    """The square root of the sum of the squares of all the numbers in `v`.

    >>> vector_length([3, 4])
    5.0
    """
    return math.hypot(*ravel(v)[0].tolist())


def update_parameters(v: Tree, grad: Tree, learning_rate: float = 0.1) -> Tree:
    """One step downhill.

    >>> update_parameters([1.0, 2.0], [10.0, -10.0], learning_rate=0.1)
    [0.0, 3.0]
    """
    return map_leaves(lambda x, slope: x - learning_rate * like(x, slope), v, grad)


def gradient_descent(
    f: Function,
    start: Tree,
    *,
    learning_rate: float = 0.1,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
    dx: float | None = None,
    gradient: Function | None = None,
) -> Tree:
    """Descend from `start` to a point where the gradient's length is within `tolerance`.

    >>> round(gradient_descent(lambda x: (x - 3) ** 2, 0), 4)
    3.0
    """
    check_descent(learning_rate, tolerance, max_steps)
    slope = gradient or partial(approx_gradient, f, dx=dx)

    def descend(v: Tree, steps: int, best: Best | None) -> Any:
        best, grad = lowest(best, v, f(v), steps), slope(v)
        if vector_length(grad) <= tolerance:
            return v
        if steps >= max_steps:
            return gave_up(best, steps)
        downhill = update_parameters(v, grad, learning_rate)
        return lambda: descend(downhill, steps + 1, best)

    return trampoline(descend(floats_of(start), 0, None))


def trampoline(result: Callable[[], Any] | Tree) -> Tree:
    """Python has no tail calls. Each one comes back as a thunk, and is made here."""
    while callable(result):
        result = result()
    return result


def descent(
    f: Function,
    start: Tree,
    *,
    learning_rate: float = 0.1,
    dx: float | None = None,
    gradient: Function | None = None,
) -> Iterator[Tree]:
    """The endless, lazy stream of the points that `gradient_descent` visits.

    >>> from toolz import take
    >>> list(take(3, descent(lambda x: x * x, 8, learning_rate=0.25, dx=1)))
    [8.0, 4.0, 2.0]
    """
    check_descent(learning_rate)
    slope = gradient or partial(approx_gradient, f, dx=dx)
    points = iterate(lambda v: update_parameters(v, slope(v), learning_rate), floats_of(start))
    return watched(f, points)
