"""Gradient descent: step against the slope, until the ground is flat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from toolz import iterate

from funcnet.checks.descent import guard_descent, guard_length, guard_stream, guard_update
from funcnet.learn.slopes import Function, approx_gradient
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Nest


@guard_length
def vector_length(v: Sequence[float]) -> float:
    """The square root of the sum of the squares of all the numbers in `v`, however nested.

    >>> vector_length([3, 4])
    5.0
    """
    return math.hypot(*v)


@guard_update
def update_parameters(v: Array, grad: Array, learning_rate: float = 0.1) -> Array:
    """One step downhill from `v`: `learning_rate` times as long as `grad`, and against it.

    `v` is a number, an array, or tuples, lists and dicts of them. `grad` has the same structure.

    >>> update_parameters([1.0, 2.0], [10.0, -10.0], learning_rate=0.1)
    [0.0, 3.0]
    """
    return v - learning_rate * grad


@guard_descent(approx_gradient, vector_length)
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

    def descend(v: Nest, steps: int) -> Nest | Callable[[], Any]:
        grad = slope(v)
        if vector_length(grad) <= tolerance or steps >= max_steps:
            return v
        downhill = update_parameters(v, grad, learning_rate)
        return lambda: descend(downhill, steps + 1)

    return trampoline(descend(start, 0))  # type: ignore[no-any-return]


def trampoline(result: Any) -> Any:
    """Python has no tail calls. Each one comes back as a thunk, and is made here."""
    while hasattr(result, "__closure__"):
        result = result()
    return result


@guard_stream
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
    yield from iterate(lambda v: update_parameters(v, slope(v), learning_rate), start)
