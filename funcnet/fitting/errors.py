"""A curve's errors as one vector, whatever parts its inputs, outputs and targets have."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.data import finite_rows, in_order
from funcnet.checks.ids import types_in
from funcnet.checks.models import as_prediction, closure_of
from funcnet.checks.parts import Dataset, Rows, at, count_of, each_part, matched, typed, types_of
from funcnet.checks.targets import alike
from funcnet.fitting.bounds import among
from funcnet.fitting.residuals import (
    CALLS_IN_A_FIT,
    Bounds,
    Residuals,
    exact_table,
    length,
    residuals_of,
    tabled,
)
from funcnet.native.choice import usual_calls
from funcnet.native.compiled import of_last_argument
from funcnet.nets.neurons import Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.quote import Expression, record, simplified
from funcnet.symbolic.reuse import kinds_of, reused
from funcnet.symbolic.scopes import scoped
from funcnet.symbolic.tracing.frames import columns_of
from funcnet.symbolic.tracing.rows import parts_of
from funcnet.symbolic.trees import Tree, leaves


class Observations(NamedTuple):
    """The numbers that the errors depend on, besides the weights."""

    inputs: Rows
    targets: Rows
    scale: Rows  # what each error is divided by


def observations_of(
    model: Model, quoted: Expression | None, weights: Tree, data: Dataset, sigma: Any
) -> tuple[Observations, float]:
    """And the errors' unit, the largest target: so their squares neither overflow nor vanish."""
    x, y = rows_for(quoted, data.inputs), each_part(partial(as_floats, dtype=DOUBLE), data.targets)
    if y is None:
        output = quoted(weights, at(x, 0)) if quoted else closure_of(model, weights)(at(x, 0))
        y = each_part(lambda part: np.zeros((count_of(x), *part.shape)), as_prediction(output))
    sigmas = _sigmas("sigma", sigma, y, data.columns[1])
    unit = math.ldexp(0.5, math.frexp(abs(in_a_row(y) / in_a_row(sigmas)).max())[1])
    return Observations(x, y, each_part(lambda part: part * unit, sigmas)), unit


def _padded(problem: Observations) -> Observations:
    """With a round number of rows, so that curves of like lengths share their machine code.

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
    """The table of a `quoted` model takes the data as arguments, so that it serves other data."""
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
    """One for each target. A frame that uses the names of the targets' `columns` goes by name."""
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
