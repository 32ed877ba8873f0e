"""This computes a curve's residuals and their Jacobian: exactly if it can, or else by secants."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from toolz import compose_left

from funcnet.checks.targets import alike
from funcnet.data.ids import types_in
from funcnet.data.models import as_prediction, closure_of
from funcnet.data.parts import Dataset, Rows, at, count_of, each_part, matched, typed, types_of
from funcnet.data.tables import finite_rows, in_order
from funcnet.native.compiled import fastest, of_last_argument, usual_calls
from funcnet.nets.neurons import Model
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.errors import TraceError, scoped
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.gradient import cheap_jacobian
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.quote import Expression, kinds_of, quoted, record, reused, simplified
from funcnet.symbolic.tracing.rows import columns_of, parts_of
from funcnet.symbolic.trees import Tree, leaves

EPSILON = float(np.finfo(float).eps)
CALLS_IN_A_FIT = 50
_CLEAR, _STRAIGHT = 1e-8, 1e-3  # a secant should move the errors by between these shares

OfVector = Callable[[Array], Array]
T = TypeVar("T")


@stored_by_fields
class Bounds(NamedTuple):
    low: Array
    high: Array

    def clip(self, v: Array) -> Array:
        return np.minimum(np.maximum(v, self.low), self.high)

    def hold(self, v: Array) -> bool:
        return bool(self.clip(v).tolist() == v.tolist())


class Residuals(NamedTuple):
    """Functions of the vector of weights. A call may write over what the last one gave."""

    error: Callable[[Array], float]  # the length of the errors
    table: Callable[[Array], Sequence[Array]]  # as from `with_products`
    size: float  # the length of the targets, which sets how the errors are rounded
    terms: int  # how many errors there are
    rounding: float = EPSILON  # of the slopes


def length(vector: Array) -> float:
    return math.sqrt(np.einsum("i,i", vector, vector))  # BLAS would wake its threads


def caching_last(f: Callable[[Array], T]) -> Callable[[Array], T]:
    """Wrap `f`, so that it gives its last answer again when asked about the same point."""
    last: dict[bytes, T] = {}

    def remembered(v: Array) -> T:
        if (key := v.tobytes()) not in last:
            last.clear()
            last[key] = f(v)
        return last[key]

    return remembered


def tabled(table: Callable[[Array], Sequence[Array]], size: float, count: int) -> Residuals:
    """Return residuals that read errors from `table`, for when slopes cost little more."""
    table = caching_last(table)
    return Residuals(lambda v: math.sqrt(table(v)[1].item(0)), table, size, count)


def residuals_of(
    errors: OfVector, start: Array, bounds: Bounds, size: float, count: int
) -> Residuals:
    exact = partial(exact_table, errors)
    with suppress(TraceError):
        return tabled(fastest(quoted(exact, (start,), abstract=True), CALLS_IN_A_FIT), size, count)
    if not np.array_equal(errors(start), errors(start), equal_nan=True):
        raise ValueError(
            "Expected a model that gives the same result each time, but this one draws random "
            "numbers or changes as it runs. Make any draws once, outside the model."
        )
    total = caching_last(partial(_or_nan, errors, count))
    error = compose_left(total, length)
    with suppress(TraceError):
        exact(start)  # a model that branches on its weights is traced anew at each point
        return Residuals(error, caching_last(exact), size, count)
    secants = caching_last(partial(_secant_table, total, bounds, size))
    return Residuals(error, secants, size, count, EPSILON ** (2 / 3))


def with_products(table: Array) -> tuple[Array, Array]:
    """Return `table`, the errors above their slopes along each weight, and its Gram matrix."""
    return table, table @ table.T


def exact_table(errors: OfVector, v: Array) -> tuple[Array, Array]:
    """Return the errors and their exact slopes, as from `with_products`.

    The slope of `s * errors` along `s` is the errors, so one call of the model gives both.
    """
    slopes = cheap_jacobian(lambda u: u[0] * errors(u[1:]))
    return with_products(slopes(np.concatenate([[1.0], v])).T)


def _or_nan(errors: OfVector, count: int, v: Array) -> Array:
    """Return the errors, or NaN where `math` raises at a wild trial point, so the step is cut."""
    try:
        return errors(v)
    except (ArithmeticError, ValueError):
        return np.full(count, np.nan)


def _secant_table(errors: OfVector, bounds: Bounds, size: float, v: Array) -> tuple[Array, Array]:
    here = errors(v)
    slope = partial(_secant, errors, bounds, v, here, size + length(here))
    return with_products(np.array([here, *map(slope, range(len(v)))]))


def _secant(errors: OfVector, bounds: Bounds, v: Array, here: Array, size: float, i: int) -> Array:
    """The slopes along weight `i`. Its size may say nothing of its scale, so widths are tried."""
    step, slopes = np.zeros(len(v)), np.full(len(here), np.nan)
    step[i] = EPSILON ** (1 / 3) * (abs(v[i]) or 1)
    for _ in range(20):
        left, right = bounds.clip(v - step), bounds.clip(v + step)
        below, above = errors(left), errors(right)
        moved = length(above - here) + length(below - here)
        if np.isfinite(moved) and right[i] > left[i]:
            slopes = (above - below) / (right[i] - left[i])
        if _CLEAR * size <= moved <= _STRAIGHT * size:
            break
        step *= 100 if moved < _CLEAR * size else 0.01
    return slopes


def among(start: Array, free: Array) -> Callable[[Array], Array]:
    """Return a closure from the free weights to all of them."""
    if len(free) == len(start):
        return lambda v: v
    places = np.arange(len(start)) + len(free)
    places[free] = np.arange(len(free))
    return lambda v: np.concatenate([v, start])[places]


class Observations(NamedTuple):
    """The numbers that the errors depend on, besides the weights."""

    inputs: Rows
    targets: Rows
    scale: Rows  # what each error is divided by


def observations_of(
    model: Model, quoted: Expression | None, weights: Tree, data: Dataset, sigma: Any
) -> tuple[Observations, float]:
    """Return the observations and the errors' unit, which keeps their squares in range."""
    x, y = rows_for(quoted, data.inputs), each_part(partial(as_floats, dtype=DOUBLE), data.targets)
    if y is None:
        output = quoted(weights, at(x, 0)) if quoted else closure_of(model, weights)(at(x, 0))
        y = each_part(lambda part: np.zeros((count_of(x), *part.shape)), as_prediction(output))
    sigmas = _sigmas("sigma", sigma, y, data.columns[1])
    unit = math.ldexp(0.5, math.frexp(abs(in_a_row(y) / in_a_row(sigmas)).max())[1])
    return Observations(x, y, each_part(lambda part: part * unit, sigmas)), unit


def _padded(problem: Observations) -> Observations:
    """Pad the rows to a round number, so that curves of like lengths share their machine code.

    The rows that are added repeat the last, and count for nothing.
    """
    count = count_of(problem.inputs)
    step = 1 << max(0, min(count.bit_length() - 2, 2 * count.bit_length() // 3))

    def longer(part: Array, filler: float | None = None) -> Array:
        rows = np.empty((count + -count % step, *part.shape[1:]), part.dtype)
        rows[:count], rows[count:] = part, filler or part[-1]
        return rows

    x, y, scale = problem
    return Observations(
        each_part(longer, x), each_part(longer, y), each_part(partial(longer, filler=np.inf), scale)
    )


def rows_for(curve: Any, rows: Rows) -> Any:
    return typed(rows, types_in(curve) if isinstance(curve, Expression) else types_of(rows, DOUBLE))


def in_a_row(parts: Tree) -> Array:
    vectors = [part.reshape(-1) for part in leaves(parts)]
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


@scoped
def residuals_for(
    model: Model,
    quoted: Expression | None,
    weights: Tree,
    problem: Observations,
    free: Array,
    bounds: Bounds,
) -> Iterator[Residuals]:
    """Yield the residuals of a model on these observations.

    The table of a `quoted` model takes the data as arguments, so that it serves other data.
    """
    whole, rebuild = flatten(weights)
    targets = in_a_row(problem.targets) / in_a_row(problem.scale)
    start, size = whole[free], length(targets) or 1

    def errors(model: Model, given: Observations, whole: Array, v: Array) -> Array:
        closure = closure_of(model, rebuild(among(whole, free)(v)), at(given.inputs, 0))
        outputs = matched("the outputs", mapcar(closure, given.inputs), given.targets)
        pairs = map(alike, parts_of([outputs]), leaves(given.targets))
        scaled: Array = in_a_row([np.subtract(*pair) for pair in pairs]) / in_a_row(given.scale)
        return scaled

    def general(f: Expression) -> Expression | None:
        def table(given: Observations, whole: Array, v: Array) -> tuple[Array, Array]:
            return exact_table(partial(errors, partial(partial, f), given, whole), v)

        with suppress(TraceError):
            return simplified(record(table, (padded, whole, start), DOUBLE, abstract=True))
        return None

    padded = _padded(problem)
    keys = quoted and quoted.key(), kinds_of(padded), free.tobytes()
    if f := quoted and reused(partial(general, quoted), *keys):
        calls = CALLS_IN_A_FIT + usual_calls(f.outputs)  # one model is often fitted to many curves
        with of_last_argument(f, [*leaves(padded), whole], calls) as quick:
            yield tabled(quick, size, len(targets))
    else:
        as_written = partial(errors, model, problem, whole)
        yield residuals_of(as_written, start, bounds, size, len(targets))


def _sigmas(name: str, sigma: Any, targets: Rows, columns: Any) -> Rows:
    """Return a sigma for each target. A frame with the targets' `columns` is matched by name."""
    if isinstance(sigma, Mapping):
        sigma = matched(name, sigma, targets)
    if isinstance(targets, dict):
        each = sigma if isinstance(sigma, dict) else dict.fromkeys(targets, sigma)
        return {
            key: _sigmas(f"{name}[{key!r}]", each[key], part, columns and columns[key])
            for key, part in targets.items()
        }
    if sigma is None:
        return np.ones(targets.shape)
    if set(columns_of(sigma) or ()) & set(columns or ()):
        sigma = in_order(sigma, columns, name)
    given = finite_rows(name, np.atleast_1d(sigma))
    if given.shape not in ((1,), targets.shape[:1], targets.shape) or given.min() <= 0:
        raise ValueError(
            f"Expected {name} above 0, as one number, or one for each of {len(targets)} targets, "
            f"but got shape {given.shape}, from {given.min():g}."
        )
    return np.broadcast_to(given.astype(float).T, targets.T.shape).T
