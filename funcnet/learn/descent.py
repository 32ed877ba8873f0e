"""Gradient descent: step against the slope, until the ground is flat."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from toolz import iterate

from funcnet.checks.guards import Function, function, guard
from funcnet.checks.learning import DESCENDING, STEPPING, float64_copy, same_shapes
from funcnet.learn.convergence import DivergenceError, ran_out
from funcnet.learn.slopes import approx_gradient, slopes_given
from funcnet.symbolic.numbers import as_number, flatten, tree_map
from funcnet.symbolic.trees import Nest, Tree

STILL_STEEP = "Still not flat. Raise max_steps, or change the rate."


def vector_length(v: Tree) -> float:
    """The square root of the sum of the squares of all the numbers in `v`, however nested.

    >>> vector_length([3, 4])
    5.0
    """
    length: float = as_number(np.hypot.reduce(abs(flatten(v)[0])))
    return length


@guard(same_shapes, grad=slopes_given)
def update_parameters(v: Any, grad: Tree, learning_rate: float = 0.1) -> Any:
    """One step downhill from `v`: `learning_rate` times as long as `grad`, and against it.

    `v` is a number, an array, or tuples, lists and dicts of them. `grad` has the same structure.

    >>> update_parameters([1.0, 2.0], [10.0, -10.0], learning_rate=0.1)
    [0.0, 3.0]
    """
    return tree_map(lambda w, g: w - learning_rate * g, v, grad)


@guard(f=function, start=float64_copy, **DESCENDING)
def gradient_descent(
    f: Function,
    start: Nest,
    *,
    learning_rate: float = 0.1,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
    dx: float | None = None,
    gradient: Function | None = None,
) -> Nest:
    """Descend `f` from `start` to a point where the gradient's length is within `tolerance`.

    Each step is `learning_rate` times the gradient. That comes from secants with the step `dx`, as
    in `approx_gradient`, unless you give a function `gradient` from a point to its slopes.
    After `max_steps`, the lowest point so far comes back with a `ConvergenceWarning`.
    If `f` blows up, that is a `DivergenceError`.

    >>> round(gradient_descent(lambda x: (x - 3) ** 2, 0), 4)
    3.0
    """
    slope = gradient or partial(approx_gradient, f, dx=dx)

    def descend(v: Nest, best: dict[str, Any]) -> Any:
        best, grad = lowest(best, v, f(v)), slope(v)
        if vector_length(grad) <= tolerance:
            return v
        if best["step"] == max_steps:
            return ran_out(best["point"], best["value"], STILL_STEEP)
        downhill = update_parameters(v, grad, learning_rate)
        return lambda: descend(downhill, best)

    return trampoline(descend(start, {}))  # type: ignore[no-any-return]


def lowest(best: dict[str, Any], point: Any, value: float) -> dict[str, Any]:
    """Return the record of the lowest point so far, after one more `point`."""
    first, step = best.get("first", value), best.get("step", -1) + 1
    DivergenceError.check(step, first, value)
    if best and best["value"] <= value:
        return best | {"step": step}
    return {"point": point, "value": value, "first": first, "step": step}


def trampoline(result: Any) -> Any:
    """Python has no tail calls. Each one comes back as a thunk, and is made here."""
    while hasattr(result, "__closure__"):
        result = result()
    return result


@guard(f=function, start=float64_copy, **STEPPING)
def descent(
    f: Function,
    start: Nest,
    *,
    learning_rate: float = 0.1,
    dx: float | None = None,
    gradient: Function | None = None,
) -> Iterator[Nest]:
    """The endless, lazy stream of the points that `gradient_descent` visits, from `start` on.

    `f`, `learning_rate`, `dx` and `gradient` mean what they do there.

    >>> from toolz import take
    >>> list(take(3, descent(lambda x: x * x, 8, learning_rate=0.25, dx=1)))
    [8.0, 4.0, 2.0]
    """
    slope = gradient or partial(approx_gradient, f, dx=dx)
    points = iterate(lambda v: update_parameters(v, slope(v), learning_rate), start)
    for step, v in enumerate(points):
        value = as_number(f(v))
        if step == 0:
            first = value
        DivergenceError.check(step, first, value)
        yield v
