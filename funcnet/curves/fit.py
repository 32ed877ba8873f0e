"""`least_squares` fits a curve of a few weights, and gives their standard errors."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from funcnet.checks.guards import import_extra
from funcnet.curves.residuals import (
    Bounds,
    Residuals,
    among,
    in_a_row,
    length,
    observations_of,
    residuals_for,
    residuals_of,
    rows_for,
)
from funcnet.curves.trust_region import Point, minimum
from funcnet.data.ids import check_ids, quoted_model
from funcnet.data.models import one_prediction
from funcnet.data.parts import Columns, Dataset, checked_rows, dataset, matched, named, shapes_of
from funcnet.data.tables import checked_weights, columns_known_to
from funcnet.learn.convergence import ConvergenceWarning
from funcnet.learn.results import Fit, own_copy, predictor
from funcnet.nets.neurons import Model
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.errors import TraceError, with_short_traceback
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.tracing.rows import check_aligned, reading_frames
from funcnet.symbolic.trees import Tree, describe, leaves, map_leaves, places_in, structure_of


@stored_by_fields
@dataclass(frozen=True, eq=False)
class Band:
    curve: Callable[[Tree, Tree], Any]  # of the weights and one input
    weights: Tree
    free: Array  # the places of the weights that were fitted
    bounds: Bounds
    root: Array  # of the covariance, which would lose twice as many digits to correlated weights
    degrees_of_freedom: float
    shapes: Any  # of one input
    columns: Columns

    @np.errstate(all="ignore")
    def __call__(self, inputs: Any) -> tuple[Any, Any]:
        """The low and high edges of the 95% confidence band, at each row of `inputs`."""
        rows = checked_rows("inputs", matched("inputs", inputs, self.shapes), known=self.columns)[0]
        if isinstance(self.curve, Expression):
            check_ids(self.curve, rows)
        rows = rows_for(self.curve, rows)
        vector, rebuild = flatten(self.weights)
        fitted, whole = vector[self.free], among(vector, self.free)

        def outputs(v: Array) -> Tree:
            weights = rebuild(whole(v))
            return map_leaves(as_floats, mapcar(lambda row: self.curve(weights, row), rows))

        middle, shaped = flatten(outputs(fitted))
        size = length(middle) or 1
        flat = residuals_of(lambda v: in_a_row(outputs(v)), fitted, self.bounds, size, len(middle))
        spread = np.hypot.reduce(abs(flat.table(fitted)[0][1:].T @ self.root), axis=1)
        student = import_extra("scipy.special", "A band").stdtrit(self.degrees_of_freedom, 0.975)
        return shaped(middle - student * spread), shaped(middle + student * spread)


@stored_by_fields
@dataclass(frozen=True, eq=False, repr=False)
class CurveFit(Fit):
    """A `Fit` with the `covariance` of its weights, in the order in which they were given."""

    covariance: Array = field(repr=False, kw_only=True)
    band: Band = field(repr=False, kw_only=True)  # band(rows) is (low, high), at 95% confidence


@with_short_traceback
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
    Targets that are a dict are matched to the outputs by key, and `sigma` may then be a dict too.
    With `targets=None`, the closure's output is its example's error, which is squared.

    `model` is a function from weights to a closure, and the search begins at `weights`. `inputs`
    and `targets` have one row for each example.

    >>> def make_decay(w):
    ...     return lambda t: w["a"] * np.exp(-w["k"] * t)
    >>> result = least_squares(make_decay, {"a": 1, "k": 1}, [0, 1, 2, 3], [8.1, 3.9, 2.0, 1.1])
    >>> round(result.weights["k"], 3), round(result.standard_errors["k"], 3)
    (0.701, 0.02)
    """
    import_extra("scipy.optimize", "least_squares")
    data = dataset(inputs, targets, known=columns_known_to(weights))
    weights = checked_weights(weights)
    check_aligned(named("inputs", inputs) | named("targets", targets) | named("sigma", sigma))
    with reading_frames(data.columns[0]):
        return _fitted(model, weights, data, sigma, bounds, absolute_sigma)


def _fitted(
    model: Model, weights: Tree, data: Dataset, sigma: Any, bounds: Any, absolute_sigma: bool
) -> CurveFit:
    (start, rebuild), limits = flatten(weights), checked_bounds(bounds, weights)
    free = (limits.low < limits.high).nonzero()[0]
    weights = rebuild(start)
    quoted = _quoted(model, weights, data)  # which pickles, as a closure would not
    problem, unit = observations_of(model, quoted, weights, data, sigma)
    count = sum(part.size for part in leaves(problem.targets))
    _check_counts(count, len(free))
    with np.errstate(all="ignore"):
        room = Bounds(limits.low[free], limits.high[free])
        with residuals_for(model, quoted, weights, problem, free, room) as residuals:
            point, path = _solved(residuals, start[free], room)
        noise = 1 / unit if absolute_sigma else _scatter(point, count - len(free))
        spread, covariance = _uncertainty(point, noise, free, len(start))
        losses = (np.array(path) * unit) ** 2 / count
        root, spare = noise * point.root, np.inf if absolute_sigma else count - len(free)
    found = rebuild(among(start, free)(point.v))
    curve = quoted or one_prediction(model)
    return CurveFit(
        found,
        predictor(model, found, data, quoted),
        losses,
        steps=len(losses) - 1,
        standard_errors=rebuild(spread),
        target_columns=data.columns[1],
        covariance=covariance,
        band=Band(
            curve, own_copy(found), free, room, root, spare, shapes_of(data.inputs), data.columns[0]
        ),
    )


def _quoted(model: Model, weights: Tree, data: Dataset) -> Expression | None:
    try:
        quoted = quoted_model(model, weights, data.inputs)
    except TraceError:
        return None
    check_ids(quoted, data.inputs)
    return quoted


def _solved(residuals: Residuals, start: Array, bounds: Bounds) -> tuple[Point, list[float]]:
    if not np.isfinite(residuals.table(start)[0]).all():
        raise ValueError(
            "Expected finite values and slopes at the starting weights, but the model gives "
            "NaN or infinity. Start nearer to the answer."
        )
    point, path = minimum(residuals, start, bounds)
    if np.isnan(point.step).any():
        ConvergenceWarning(
            "least_squares failed: where it ended, the data don't determine every weight. "
            "Start nearer to the answer, or remove a weight that does the job of another."
        ).warn()
    elif not point.relative_step <= 1:
        ConvergenceWarning(
            "least_squares failed to reach six digits. Start nearer to the answer."
        ).warn()
    return point, path


def _scatter(point: Point, spare_targets: int) -> float:
    return point.error / spare_targets**0.5 if spare_targets else np.nan


def _uncertainty(point: Point, noise: float, free: Array, count: int) -> tuple[Array, Array]:
    """The standard errors and the covariance. Those of a fixed weight are 0."""
    spread, covariance = np.zeros(count), np.zeros((count, count))
    root = point.root if np.isinf(point.root).all() else noise * point.root
    spread[free] = np.hypot.reduce(abs(root), axis=1)
    covariance[free[:, None], free] = root @ root.T
    return spread, covariance


def _check_counts(targets: int, unknowns: int) -> None:
    if not unknowns:
        raise ValueError("Expected a weight to fit, but none is free. Widen the bounds of one.")
    if targets < unknowns:
        raise ValueError(f"Expected {unknowns} or more targets, one a weight, but got {targets}.")


def checked_bounds(bounds: Any, weights: Tree) -> Bounds:
    """A low and a high for each number in the weights, which lies between them."""
    start = flatten(weights)[0]
    if bounds is None:
        return Bounds(np.full(len(start), -np.inf), np.full(len(start), np.inf))
    if not isinstance(bounds, (tuple, list, np.ndarray)) or len(bounds) != 2:
        raise ValueError(
            f"Expected bounds as (low, high), but got {reprlib.repr(bounds)}. "
            'Write, for example, bounds=(0, np.inf) or bounds=({"k": 0}, {"k": 1}).'
        )
    low = np.concatenate(_spread(bounds[0], weights, -np.inf), axis=None, dtype=float)
    high = np.concatenate(_spread(bounds[1], weights, np.inf), axis=None, dtype=float)
    for i in np.flatnonzero(~((low <= start) & (start <= high))).tolist():
        raise ValueError(
            f"Expected each weight to start within its bounds, but {_name(weights, i)} is "
            f"{start[i]:g}, and they are {low[i]:g} to {high[i]:g}. Move the start or the bounds."
        )
    return Bounds(low, high)


def _spread(bound: Any, weights: Any, missing: float) -> list[Array]:
    """One side of the bounds, as an array for each leaf of the weights."""
    bound = missing if bound is None else bound
    structure = structure_of(weights)
    if not isinstance(bound, (dict, tuple, list)) and not np.ndim(bound):
        return [np.full(np.shape(leaf), as_floats(bound)) for leaf in leaves(weights)]
    if structure is None:
        if not isinstance(bound, dict) and np.shape(bound) == weights.shape[-np.ndim(bound) :]:
            return [np.broadcast_to(as_floats(bound), weights.shape)]
    elif isinstance(weights, dict):
        if isinstance(bound, dict) and bound.keys() <= weights.keys():
            return [x for key in weights for x in _spread(bound.get(key), weights[key], missing)]
    elif not isinstance(bound, dict) and len(bound) == len(structure.keys):
        return [x for pair in zip(bound, weights, strict=True) for x in _spread(*pair, missing)]
    wanted = describe(structure) if structure else f"shape {weights.shape}"
    raise ValueError(
        f"Expected each of the bounds as one number, or shaped like the weights ({wanted}), "
        f"but got {reprlib.repr(bound)}. Give all the lows, then all the highs."
    )


def _name(weights: Tree, place: int) -> str:
    return "weights" + "".join(f"[{key!r}]" for key in places_in(weights)[place])
