"""This judges the point at which a solver stopped, and gives it the slopes of the true solution."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.checks.guards import Function
from funcnet.symbolic.expression.checks import failure
from funcnet.symbolic.expression.nodes import Array, apply
from funcnet.symbolic.gradient import jacobian, stop_gradient
from funcnet.symbolic.numbers import as_floats, flatten, tree_map
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.tracing.whole import checked
from funcnet.symbolic.trees import Nest, leaves

_NEAR = 1e-6


def on_vectors(f: Function, start: Nest) -> tuple[Function, Array, Callable[[Array], Nest]]:
    """Return `f` from a vector to a vector, the start as a vector, and the way back to a nest."""
    v, rebuild = flatten(start)
    if not v.size:
        raise ValueError(f"Expected one or more numbers as the start, but got {start!r}.")

    def on_vector(v: Array) -> Array:  # NumPy's numbers give NaN where Python's would raise
        given = f(tree_map(lambda x: as_floats(x)[()], rebuild(v)))
        if any(as_array(x).dtype == bool for x in leaves(given)):
            raise TypeError("Expected numbers, but got a truth value. For a == b, return a - b.")
        if len(values := flatten(given)[0]) < len(v):
            raise ValueError(
                f"Expected the function to give at least as many numbers as start has, {len(v)}, "
                f"but it gives {len(values)}. Return each equation or error, not their sum."
            )
        return values

    return on_vector, v, rebuild


def balanced(f: Function, start: Array) -> Function:
    """Return `f` with each equation in its own units, so that a large one doesn't hide the rest."""
    sizes = stop_gradient(np.max(abs(jacobian(f)(start)), axis=1))
    units = np.where((sizes > 1e-100) & (sizes < 1e100), sizes, 1)
    return lambda v: f(v) / units


@np.errstate(all="ignore")
def judged(f: Function, start: Array, v: Array, otherwise: Any, loss: Any = None) -> Array:
    """Return the zero of `f` that is a tiny Newton step from `v`, or fail if there is none.

    With a `loss`, `f` is its gradient, and the point must be its minimum.
    """
    value, slopes = f(v), jacobian(f)(v)
    if len(value) != len(v):
        raise ValueError(
            f"Expected f to give as many numbers as start has, {len(v)}, but it gives "
            f"{len(value)}. For the least sum of their squares, use levenberg_marquardt."
        )
    sign, size = np.linalg.slogdet(slopes)
    is_regular = abs(size) < np.inf
    inverse = np.linalg.inv(np.where(is_regular, slopes, np.eye(len(v))))
    inverse = stop_gradient(np.where(is_regular, inverse, np.nan))
    step, reach = inverse @ value, abs(v) + _NEAR * (abs(start) + np.max(abs(v)))
    if loss is not None:  # a weight that is 0 has no digits, and is judged by its uncertainty
        spread = np.sqrt(loss * np.diag(inverse))  # NaN at a peak or a saddle
        reach = reach + 30 * np.minimum(spread, np.where(start == 0, 1, abs(start)))
        is_solved = np.all(abs(step) <= _NEAR * reach) & (sign > 0)
    else:  # a steep edge, as that of sqrt(x) + 1 is, has a tiny step too
        is_solved = np.all(abs(step) <= _NEAR * reach)
        crosses = f(np.where(is_solved, v - 1e4 * step, v)) @ value < 0
        has_vanished = np.max(abs(value)) < _NEAR**2 * np.max(abs(f(start)))
        is_solved = (is_solved & (crosses | has_vanished)) | np.all(value == 0)
    v = stop_gradient(np.where(is_solved & is_regular, v - step, v))
    v = _with_slopes(f, v, inverse) if is_traced(is_solved) else v
    if otherwise is not None:
        return np.where(is_solved, v, otherwise)
    if is_traced(is_solved):
        return traced(checked(lift(is_solved), "unsolved", lift(v)))
    if not is_solved:
        raise failure("unsolved")
    return v


def _with_slopes(f: Function, v: Array, inverse: Array) -> Array:
    """Add two Newton steps that have slopes but no length. Each makes a derivative right."""
    steps: list[Any] = []
    for _ in range(2):
        steps.append(traced(apply("slope_only", lift(inverse @ f(v)))))
        v = v - steps[-1]
    spoiler: Array = steps[0] ** 2.5  # 0, but a third derivative isn't finite, rather than wrong
    return v + spoiler
