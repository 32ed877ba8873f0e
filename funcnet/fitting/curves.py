"""Fitting a curve of a few parameters, with their standard errors."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from funcnet.checks.convergence import warn_ran_out
from funcnet.checks.data import checked_weights, examples, finite_rows
from funcnet.checks.extras import optional
from funcnet.checks.models import closure_of, one_prediction
from funcnet.checks.targets import alike
from funcnet.fitting.band import Band
from funcnet.fitting.bounds import among, checked_bounds
from funcnet.fitting.residuals import Bounds, length, residuals_of
from funcnet.fitting.trust_region import Point, minimum
from funcnet.learn.results import Fit, own_copy, predictor
from funcnet.nets.neurons import Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, ravel
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree


@dataclass(frozen=True, eq=False, repr=False)
class CurveFit(Fit):
    """A `Fit` with the `covariance` of its weights, in the order in which they were given."""

    covariance: Array = field(repr=False, kw_only=True)
    band: Band = field(repr=False, kw_only=True)  # band(rows) is (low, high), at 95% confidence


def least_squares(
    model: Model,
    weights: Tree,
    inputs: Any,
    targets: Any,
    *,
    sigma: Any = None,
    bounds: tuple[Any, Any] | None = None,
    absolute_sigma: bool = False,
) -> CurveFit:
    """The weights with the least sum of squared errors, each error divided by its `sigma`.

    `bounds` is `(low, high)`. Each is a number, or is shaped like the weights, and a dict may
    leave keys out. A weight whose bounds are equal is held fixed. Standard errors are scaled by
    the scatter that is found, unless `absolute_sigma` says that the sigmas are the true ones.

    >>> def make_decay(w):
    ...     return lambda t: w["a"] * np.exp(-w["k"] * t)
    >>> result = least_squares(make_decay, {"a": 1, "k": 1}, [0, 1, 2, 3], [8.1, 3.9, 2.0, 1.1])
    >>> round(result.weights["k"], 3), round(result.standard_errors["k"], 3)
    (0.701, 0.02)
    """
    optional("scipy.optimize", "least_squares")
    data, weights = examples(inputs, targets), checked_weights(weights)
    x, y = data.inputs.astype(float), data.targets.astype(float)
    (start, unravel), limits = ravel(weights), checked_bounds(bounds, weights)
    free = np.flatnonzero(limits.low < limits.high)
    _check_counts(y.size, len(free))
    whole, sigmas = among(start, free), _checked_sigma(sigma, y).reshape(-1)
    # Errors are in units of the largest target, so that their squares neither overflow nor vanish.
    unit = np.ldexp(0.5, np.frexp(abs(y.reshape(-1) / sigmas).max())[1])
    scale = sigmas * unit

    def errors(v: Array) -> Array:
        outputs = as_floats(mapcar(closure_of(model, unravel(whole(v))), x))
        scaled: Array = np.reshape(np.subtract(*alike(outputs, y)), -1) / scale
        return scaled

    with np.errstate(all="ignore"):
        room, size = Bounds(limits.low[free], limits.high[free]), length(y.reshape(-1) / scale)
        point, path = _solved(errors, start[free], room, size or 1)
        noise = 1 / unit if absolute_sigma else _scatter(point, y.size - len(free))
        spread, covariance = _uncertainty(point, noise, free, len(start))
        losses = (np.array(path) * unit) ** 2 / y.size
        root, spare = noise * point.root, np.inf if absolute_sigma else y.size - len(free)
    found = unravel(whole(point.v))
    quoted = _quoted(model, found, x[0])  # which pickles, as a closure would not
    return CurveFit(
        found,
        predictor(model, found, data, quoted),
        losses,
        steps=len(losses) - 1,
        standard_errors=unravel(spread),
        covariance=covariance,
        band=Band(quoted or one_prediction(model), own_copy(found), free, room, root, spare),
    )


def _quoted(model: Model, weights: Tree, example: Array) -> Expression | None:
    with suppress(TraceError):
        return quote(one_prediction(model), weights, example)
    return None


def _solved(
    errors: Callable[[Array], Array], start: Array, bounds: Bounds, size: float
) -> tuple[Point, list[float]]:
    residuals = residuals_of(errors, start, bounds, size)
    if not np.isfinite(residuals.table(start)).all():
        raise ValueError(
            "Expected finite values and slopes at the starting weights, but the model gives "
            "NaN or infinity. Start nearer to the answer."
        )
    point, path = minimum(residuals, start, bounds)
    if np.isnan(point.step).any():
        warn_ran_out(
            "least_squares failed: where it ended, the data don't determine every weight. "
            "Start nearer to the answer, or remove a weight that does the job of another."
        )
    elif not point.unrest <= 1:
        warn_ran_out("least_squares failed to reach six digits. Start nearer to the answer.")
    return point, path


def _scatter(point: Point, spare_targets: int) -> float:
    return point.error / spare_targets**0.5 if spare_targets else np.nan


def _uncertainty(point: Point, noise: float, free: Array, count: int) -> tuple[Array, Array]:
    """The standard errors and the covariance. Those of a fixed weight are 0."""
    spread, covariance = np.zeros(count), np.zeros((count, count))
    root = point.root if np.isinf(point.root).all() else noise * point.root
    spread[free], covariance[np.ix_(free, free)] = np.hypot.reduce(abs(root), axis=1), root @ root.T
    return spread, covariance


def _check_counts(targets: int, unknowns: int) -> None:
    if not unknowns:
        raise ValueError("Expected a weight to fit, but none is free. Widen the bounds of one.")
    if targets < unknowns:
        raise ValueError(f"Expected {unknowns} or more targets, one a weight, but got {targets}.")


def _checked_sigma(sigma: Any, targets: Array) -> Array:
    given = finite_rows("sigma", np.atleast_1d(1 if sigma is None else sigma))
    if given.shape not in ((1,), targets.shape[:1], targets.shape) or given.min() <= 0:
        raise ValueError(
            f"Expected sigma above 0, as one number, or one for each of {len(targets)} targets, "
            f"but got shape {given.shape}, from {given.min():g}."
        )
    return np.broadcast_to(given.astype(float).T, targets.T.shape).T
