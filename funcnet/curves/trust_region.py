"""This finds the least sum of squares: SciPy's trust regions come near, and Gauss-Newton ends."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.guards import import_extra
from funcnet.curves.residuals import Bounds, Residuals, caching_last
from funcnet.symbolic.expression.nodes import Array

_MOST_EVALUATIONS = 20_000
_DIGITS = 1e-7  # the relative change that one more Gauss-Newton step may still ask for
_HUGE = 1e150  # stands for errors that aren't finite or are out of bounds; it can still be squared


class Point(NamedTuple):
    """Weights, and what the linear model at them says."""

    v: Array
    error: float  # the length of the errors
    step: Array  # to the model's minimum; NaN if it has no single one
    root: Array  # `root @ root.T` is the covariance, for errors of variance 1
    relative_step: float  # the step, in units of the longest that would count as none


def minimum(residuals: Residuals, start: Array, bounds: Bounds) -> tuple[Point, list[float]]:
    """The best point found, and the length of the errors at each point on the way."""
    tried: list[tuple[Point, list[float]]] = []
    for solver in (_by_minpack, _by_trf):
        path: list[float] = []
        problem = _rotated(residuals, bounds, path)
        point = _polished(residuals, bounds, solver(*problem, start, bounds))
        goal = np.inf  # another leap is worth it only after one that gained a great deal
        while point.error < goal and (leap := _leap(residuals, bounds, point)) is not None:
            goal = point.error / 1e3
            point = _polished(residuals, bounds, solver(*problem, leap, bounds))
        if point.error < path[-1]:
            path.append(point.error)
        is_best = all(point.error <= _as_good(residuals, x) for x, _ in tried)
        if point.relative_step <= 1 and is_best:
            return point, path
        tried.append((point, path))
    return min(tried, key=lambda each: each[0].error)


def _triangle(table: Array, products: Array) -> Array:
    """R of the QR of `table.T`. Cholesky is far quicker, where it loses no digits that matter."""
    triangle, failed = _scipy().linalg.lapack.dpotrf(products)
    pivots, squares = triangle.diagonal().tolist(), products.diagonal().tolist()
    for pivot, square in zip(pivots, squares, strict=True):
        failed = failed or not (_HUGE**-2 < square < _HUGE**2 and pivot * pivot > 1e-6 * square)
    if not failed:
        return np.asarray(triangle)
    triangle = np.zeros(products.shape)
    if np.isfinite(table).all():
        triangle[: table.shape[1]] = np.linalg.qr(table.T, mode="r")
    return np.asarray(-triangle if triangle[0, 0] < 0 else triangle)


def _rotated(residuals: Residuals, bounds: Bounds, path: list[float]) -> tuple[Any, Any]:
    """The small problem's errors and Jacobian. All of the error lies along its first axis."""
    count, is_bounded = len(bounds.low) + 1, np.isfinite(bounds).any()

    def errors(v: Array) -> Array:
        error = _HUGE if is_bounded and not bounds.hold(v) else residuals.error(v)
        vector = np.zeros(count)
        vector[0] = error if error < _HUGE else _HUGE
        return vector

    def slopes(v: Array) -> Array:
        path.append(residuals.error(v))  # solvers ask for slopes only at a better point
        return _triangle(*residuals.table(v))[:, 1:]

    return errors, caching_last(slopes)


def _by_minpack(errors: Any, slopes: Any, start: Array, _: Bounds) -> Array:
    """Minimise with MINPACK, the quicker solver, which stops at the first bound that it meets.

    The first radius is the start's own size, since a longer first step may end on a plateau.
    """
    limits = {"ftol": 1e-12, "xtol": 1e-12, "maxfev": _MOST_EVALUATIONS, "factor": 1}
    found = _scipy().optimize.leastsq(errors, start, Dfun=slopes, full_output=True, **limits)
    return np.asarray(found[0])


def _by_trf(errors: Any, slopes: Any, start: Array, bounds: Bounds) -> Array:
    """Minimise with SciPy's trust region reflective method.

    Its test for a short step ignores scale, so it gets the weights in units of the start.
    """
    unit = np.ldexp(1.0, np.frexp(start)[1])  # powers of two, which round nothing
    limits = {"ftol": 1e-15, "xtol": 1e-15, "gtol": None, "max_nfev": _MOST_EVALUATIONS}
    if not slopes(start)[0].any():
        return start  # SciPy would divide by this gradient
    found = _scipy().optimize.least_squares(
        lambda u: errors(u * unit),
        start / unit,
        lambda u: slopes(u * unit) * unit,
        (bounds.low / unit, bounds.high / unit),
        x_scale="jac",
        **limits,
    )
    return bounds.clip(found.x * unit)


def _leap(residuals: Residuals, bounds: Bounds, point: Point) -> Array | None:
    """A better point, by a Gauss-Newton step of all the weights or of one, if there is any.

    From a start of the wrong magnitude, a trust region's cautious steps are lost in rounding.
    """
    if point.relative_step <= 1:
        return None
    triangle = _triangle(*residuals.table(point.v))
    lengths = np.hypot.reduce(triangle[:, 1:])
    alone = -point.error * (triangle[0, 1:] / lengths) / lengths
    leaps = [
        bounds.clip(point.v + x) for x in (point.step, *np.diag(alone)) if np.isfinite(x).all()
    ]
    scored = [(residuals.error(v), v) for v in leaps]
    better = [each for each in scored if each[0] < point.error]
    return min(better, key=lambda each: each[0])[1] if better else None


def _polished(residuals: Residuals, bounds: Bounds, v: Array) -> Point:
    """Refine a solver's answer by Gauss-Newton steps.

    The sum of squares is flat to rounding long before the last digit of a weight is right.

    So Gauss-Newton steps go on from where a solver stops, for as long as they shrink.
    """
    point = _point(residuals, bounds, v)
    for _ in range(100):
        if not 1e-3 < point.relative_step < 1e7:
            break
        following = _point(residuals, bounds, bounds.clip(point.v + point.step))
        shrinks = following.relative_step < point.relative_step
        if not shrinks or following.error > _as_good(residuals, point):
            break
        point = following
    return point


def _as_good(residuals: Residuals, point: Point) -> float:
    """The longest that the errors may seem, through rounding, at a point that is no worse."""
    return (1 + 1e-9) * point.error + 1e3 * residuals.rounding * residuals.size


def _point(residuals: Residuals, bounds: Bounds, v: Array) -> Point:
    triangle, error = _triangle(*residuals.table(v)), residuals.error(v)
    errors, lengths = triangle[:, 0], np.hypot.reduce(triangle[:, 1:])
    slopes = triangle[:, 1:] / np.where(lengths, lengths, 1)
    left, singular, right, failed = _scipy().linalg.lapack.dgesvd(slopes, full_matrices=False)
    if failed or not singular[-1] > 1e3 * residuals.rounding * singular[0]:
        return Point(v, error, v * np.nan, np.full(right.shape, np.inf), np.inf)
    root = right.T / singular / lengths[:, None]
    step = -root @ (left.T @ errors)
    if not bounds.hold(v + step):
        step = _bounded_step(slopes, errors, Bounds(*(np.array(bounds) - v) * lengths)) / lengths
    # A weight whose answer is 0 has no digits. It is judged by the scatter, and by rounding.
    noise = 1e-2 * _DIGITS * error / math.sqrt(residuals.terms)
    noise += 10 * residuals.rounding * (residuals.size + lengths @ abs(v))
    negligible = _DIGITS * abs(v) + noise * np.hypot.reduce(root, axis=1)
    return Point(v, error, step, root, float((abs(step) / negligible).max()))


def _bounded_step(slopes: Array, errors: Array, room: Bounds) -> Array:
    unit = errors[0]
    limits = room.low / unit, room.high / unit
    found = _scipy().optimize.lsq_linear(slopes, -errors / unit, limits, "bvls", 1e-14)
    return np.asarray(unit * found.x)


@cache
def _scipy() -> Any:
    """Import SciPy, whose LAPACK is called directly, since NumPy's checks are slow."""
    return import_extra("scipy", "least_squares")
