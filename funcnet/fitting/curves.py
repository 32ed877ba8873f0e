"""Fitting a curve of a few parameters: SciPy's trust region, on the exact Jacobian."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from funcnet.checks.convergence import warn_ran_out
from funcnet.checks.data import Examples, checked_weights, examples, finite_rows
from funcnet.checks.extras import optional
from funcnet.checks.targets import alike
from funcnet.learn.objective import one_prediction
from funcnet.learn.quick import quoted_or_none
from funcnet.learn.results import Fit, Found, as_fit
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import jacobian
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.trees import Tree

_MOST_EVALUATIONS = 20_000
_DIGITS = 1e-7  # the relative change that one more Gauss-Newton step may still ask for
_EPSILON = float(np.finfo(float).eps)

OfVector = Callable[[Array], Array]


def least_squares(
    model: Model, weights: Tree, inputs: Any, targets: Any, *, sigma: Any = None
) -> Fit:
    """The weights with the least sum of squared errors, each error divided by its `sigma`.

    >>> def make_decay(w):
    ...     return lambda t: w["a"] * np.exp(-w["k"] * t)
    >>> result = least_squares(make_decay, {"a": 1, "k": 1}, [0, 1, 2, 3], [8.1, 3.9, 2.0, 1.1])
    >>> round(result.weights["k"], 3), round(result.standard_errors["k"], 3)
    (0.701, 0.02)
    """
    solve = optional("scipy.optimize", "least_squares").least_squares
    data, (start, unravel) = examples(inputs, targets), ravel(checked_weights(weights))
    # SciPy's test for a short step is blind to scale, so it sees each weight in units of its start.
    unit = np.where(start == 0, 1, abs(start))
    one = one_prediction(model)
    errors, slopes = _errors(lambda v, x: one(unravel(v * unit), x), start / unit, data, sigma)
    losses: list[float] = []

    def slopes_at_a_better_point(v: Array) -> Array:
        losses.append(float(np.mean(errors(v) ** 2)))
        return slopes(v)

    with np.errstate(all="ignore"):
        tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": None, "max_nfev": _MOST_EVALUATIONS}
        found = solve(errors, start / unit, slopes_at_a_better_point, x_scale="jac", **tight).x
        found, spread = _verified(errors, slopes, found)
    result = as_fit(model, data, Found(unravel(found * unit), losses, len(losses) - 1))
    return replace(result, standard_errors=unravel(spread * unit))


def _errors(
    f: Callable[[Array, Array], Array], start: Array, data: Examples, sigma: Any
) -> tuple[OfVector, OfVector]:
    """All the errors as one vector, and their Jacobian: a row's slopes need only that row."""
    x, y = data.inputs.astype(float), data.targets.astype(float)
    scale = _checked_sigma(sigma, y).reshape(-1)

    def errors(v: Array) -> Array:
        predicted, expected = alike(mapcar(lambda row: f(v, row), x), y)
        return np.reshape(predicted - expected, -1) / scale

    def slopes(v: Array) -> Array:
        return mapcar(lambda row: jacobian(f)(v, row), x).reshape(y.size, len(v)) / scale[:, None]

    if y.size < len(start):
        raise ValueError(f"Expected {len(start)} or more targets, one a weight, but got {y.size}.")
    fast = [quoted_or_none(each, start) or each for each in (errors, slopes)]
    with np.errstate(all="ignore"):
        if not all(np.isfinite(each(start)).all() for each in fast):
            raise ValueError(
                "Expected finite values and slopes at the starting weights, but the model gives "
                "NaN or infinity. Start nearer to the answer."
            )
    return fast[0], fast[1]


def _checked_sigma(sigma: Any, targets: Array) -> Array:
    given = finite_rows("sigma", np.atleast_1d(1 if sigma is None else sigma))
    if given.shape not in ((1,), targets.shape[:1], targets.shape) or given.min() <= 0:
        raise ValueError(
            f"Expected sigma above 0, as one number, or one for each of {len(targets)} targets, "
            f"but got shape {given.shape}, from {given.min():g}."
        )
    return np.broadcast_to(given.T, targets.T.shape).T


def _verified(errors: OfVector, slopes: OfVector, v: Array) -> tuple[Array, Array]:
    """The point and its standard errors. At a true minimum, a Gauss-Newton step goes nowhere.

    The solver judges by the sum of squares, which is flat to rounding long before the last digit
    is right. So such steps are also taken, for as long as they shrink.
    """
    step, spread = _gauss_newton(errors(v), slopes(v))
    for _ in range(50):
        if not (abs(step) <= 1e-2 * np.fmax(abs(v), spread)).all():
            break
        following, new_spread = _gauss_newton(errors(v + step), slopes(v + step))
        if not np.linalg.norm(following) < np.linalg.norm(step):
            break
        v, step, spread = v + step, following, new_spread
    # A weight whose answer is 0 has no digits, and is judged by the errors' size or its start's.
    size = np.fmax(np.fmax(abs(v), 1e-2 * spread), 1e-6)
    if np.isnan(step).any():
        warn_ran_out(
            "least_squares failed: where it ended, the data don't determine every weight. "
            "Start nearer to the answer, or remove a weight that does the job of another."
        )
    elif not (abs(step) <= _DIGITS * size).all():
        warn_ran_out("least_squares failed to reach six digits. Start nearer to the answer.")
    return v, spread


def _gauss_newton(errors: Array, slopes: Array) -> tuple[Array, Array]:
    """The step to the minimum of the linear model, and the standard errors, as `curve_fit`'s."""
    (count, unknowns), lengths = slopes.shape, np.linalg.norm(slopes, axis=0)
    if np.isfinite(errors).all() and np.isfinite(lengths).all() and lengths.all():
        left, singular, right = np.linalg.svd(slopes / lengths, full_matrices=False)
        if singular[-1] > 1e3 * _EPSILON * singular[0]:
            inverse = right.T / singular / lengths[:, None]
            noise = np.sqrt(errors @ errors / (count - unknowns)) if count > unknowns else np.nan
            return -inverse @ (left.T @ errors), noise * np.linalg.norm(inverse, axis=1)
    return np.full(unknowns, np.nan), np.full(unknowns, np.inf)
