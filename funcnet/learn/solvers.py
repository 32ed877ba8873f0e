"""Two solvers that compile: damped Gauss-Newton steps, and then one of Newton's as the judge."""

from __future__ import annotations

from functools import partial
from operator import itemgetter
from typing import Any, cast

import numpy as np

from funcnet.checks.guards import Function, function, guard, natural
from funcnet.learn.solutions import balanced, judged, on_vectors
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import gradient, jacobian, stop_gradient
from funcnet.symbolic.loops import until
from funcnet.symbolic.trees import Nest


@guard(errors=partial(function, example="lambda w: w * x - y"), max_steps=natural)
def levenberg_marquardt(
    errors: Function, start: Nest, *, max_steps: int = 200, otherwise: Any = None
) -> Nest:
    """The point near `start` with the least sum of squared `errors`. `start` may be a nest.

    It works under `mapcar`, `compiled` and `gradient`. If `max_steps` steps find no such point,
    that is a `ValueError`, or else `otherwise` comes back in place of each number.

    >>> x, y = np.array([0.0, 1.0, 2.0]), np.array([3.0, 6.0, 12.0])
    >>> levenberg_marquardt(lambda w: w[0] * w[1] ** x - y, np.ones(2)).round(9)
    array([3., 2.])
    """
    r, v, rebuild = on_vectors(errors, start)
    slope, (found, loss) = gradient(lambda v: np.sum(r(v) ** 2)), search(r, v, max_steps)
    return rebuild(judged(slope, v, found, otherwise, loss))


@guard(f=function, max_steps=natural)
def find_root(f: Function, start: Nest, *, max_steps: int = 200, otherwise: Any = None) -> Nest:
    """The point near `start` at which `f` is 0. `f` gives as many numbers as `start` has.

    It works under `mapcar`, `compiled` and `gradient`. If `max_steps` steps find no root, that is a
    `ValueError`, or else `otherwise` comes back in place of each number.

    >>> root = lambda a: find_root(lambda x: x * x - a, 1.0)
    >>> root(9.0), gradient(root)(1.0)
    (3.0, 0.5)
    """
    r, v, rebuild = on_vectors(f, start)
    found, _ = search(balanced(r, v), v, max_steps, is_timid=True)
    return rebuild(judged(r, v, found, otherwise))


@np.errstate(all="ignore")  # a trial may overflow, and is then turned down
def search(
    r: Function, start: Array, max_steps: int, is_timid: bool = False
) -> tuple[Array, Array]:
    """Take damped Gauss-Newton steps on the errors `r`, until they gain nothing.

    A step is taken if it beats the recent losses, and so it may cut across a curved valley. A
    search that `is_timid` turns down any surprise, since such a step may have leapt over a root.
    """

    def products_at(v: Array) -> Array:
        both = stop_gradient(np.concatenate([jacobian(r)(v).T, r(v)[None]]))
        return cast(Array, both @ both.T)

    def step(state: Any) -> Any:
        v, products, recent, scale, damping, count, _ = state
        curvature, slope, loss = products[:-1, :-1], products[-1, :-1], products[-1, -1]
        scale = np.maximum(scale / 2, np.diag(curvature))
        change = np.linalg.solve(curvature + np.diag(damping * scale + 1e-300), slope)
        trial = products_at(v - change)
        gain, promise = loss - trial[-1, -1], slope @ change
        is_over = np.all(~(abs(change) > 1e-15 * abs(v) + 1e-30 * abs(start)))
        if is_timid:
            is_gentle = np.trace(trial[:-1, :-1]) <= 4 * np.trace(curvature)
            is_taken = is_gentle & (gain >= promise / 2 - 1e-15 * loss)
        else:
            is_taken = trial[-1, -1] < recent
            is_over = is_over | ((promise <= 1e-12 * loss) & (gain >= -loss))
        v, products = np.where(is_taken, v - change, v), np.where(is_taken, trial, products)
        damping = np.maximum(damping * np.where(is_taken, 1 / 3, 4), 1e-15)
        recent = (3 * recent + products[-1, -1]) / 4
        return v, products, recent, scale, damping, count + 1, is_over | (count >= max_steps)

    first = products_at(start)
    state = start, first, first[-1, -1], np.zeros_like(start), 0.01, 1, max_steps == 0
    v, products, *_ = until(itemgetter(-1), step, state, max_steps=max_steps)
    return stop_gradient((v, products[-1, -1]))
