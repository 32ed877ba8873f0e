"""A curve's errors as one vector, whatever parts its inputs, outputs and targets have."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.data import finite_rows
from funcnet.checks.ids import simplified, types_in
from funcnet.checks.models import as_prediction, closure_of
from funcnet.checks.parts import Dataset, Rows, at, count_of, each_part, matched, typed, types_of
from funcnet.checks.targets import alike
from funcnet.fitting.bounds import among
from funcnet.fitting.residuals import (
    Bounds,
    Residuals,
    exact_table,
    length,
    quoted_residuals,
    residuals_of,
)
from funcnet.fitting.reuse import expression_key, kinds_of, reused
from funcnet.nets.neurons import Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.tracing.rows import parts_of
from funcnet.symbolic.trees import Branch, Tree, leaves


class Problem(NamedTuple):
    """The numbers that the errors depend on, besides the weights that are fitted."""

    inputs: Rows
    targets: Rows
    scale: Array  # what each error is divided by
    start: Array  # all the weights, for those that are held fixed


def problem_of(
    model: Model, quoted: Expression | None, weights: Tree, data: Dataset, sigma: Any
) -> tuple[Problem, float]:
    """And the errors' unit, the largest target: so their squares neither overflow nor vanish."""
    x, y = rows_for(quoted, data.inputs), each_part(partial(as_floats, dtype=DOUBLE), data.targets)
    if y is None:
        output = quoted(weights, at(x, 0)) if quoted else closure_of(model, weights)(at(x, 0))
        y = each_part(lambda part: np.zeros((count_of(x), *part.shape)), as_prediction(output))
    sigmas = in_a_row(_sigmas("sigma", sigma, y))
    unit = np.ldexp(0.5, np.frexp(abs(in_a_row(y) / sigmas).max())[1])
    return Problem(x, y, sigmas * unit, flatten(weights)[0]), unit


def rows_for(curve: Any, rows: Rows) -> Any:
    return typed(rows, types_in(curve) if isinstance(curve, Expression) else types_of(rows, DOUBLE))


def in_a_row(parts: Tree) -> Array:
    vectors = [np.reshape(part, -1) for part in leaves(parts)]
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def residuals_for(
    model: Model,
    quoted: Expression | None,
    weights: Tree,
    problem: Problem,
    free: Array,
    bounds: Bounds,
) -> Residuals:
    """The table of a `quoted` model takes the data as arguments, so that it serves other data."""
    rebuild, start = flatten(weights)[1], problem.start[free]
    size = length(in_a_row(problem.targets) / problem.scale) or 1

    def errors(model: Model, given: Problem, v: Array) -> Array:
        closure = closure_of(model, rebuild(among(given.start, free)(v)), at(given.inputs, 0))
        outputs = matched("the outputs", mapcar(closure, given.inputs), given.targets)
        pairs = map(alike, parts_of([outputs]), leaves(given.targets))
        scaled: Array = in_a_row([np.subtract(*pair) for pair in pairs]) / given.scale
        return scaled

    def table(f: Expression, given: Problem, v: Array) -> Array:
        return exact_table(partial(errors, partial(partial, f), given), v)

    with suppress(TraceError):
        if quoted:
            general = reused(
                lambda: simplified(
                    record(partial(table, quoted), (problem, start), DOUBLE, blind=True)
                ),
                expression_key(quoted),
                kinds_of(problem),
                free.tobytes(),
            )
            return quoted_residuals(_of_weights(general, problem), size)
    return residuals_of(partial(errors, model, problem), start, bounds, size)


def _of_weights(table: Expression, problem: Problem) -> Expression:
    """The table with its problem fixed. Unlike with `given`, no node is made anew."""
    *data, v = table.variables
    captured = table.captured | dict(zip(data, leaves(problem), strict=True))
    one = Branch(tuple, (0,), (None,))
    return replace(table, names=("v",), arguments=one, variables=(v,), captured=captured)


def _sigmas(name: str, sigma: Any, targets: Rows) -> Tree:
    """One for each target."""
    if isinstance(sigma, Mapping):
        sigma = matched(name, sigma, targets)
    if isinstance(targets, dict):
        each = sigma if isinstance(sigma, dict) else dict.fromkeys(targets, sigma)
        return {key: _sigmas(f"{name}[{key!r}]", each[key], part) for key, part in targets.items()}
    given = finite_rows(name, np.atleast_1d(1 if sigma is None else sigma))
    if given.shape not in ((1,), targets.shape[:1], targets.shape) or given.min() <= 0:
        raise ValueError(
            f"Expected {name} above 0, as one number, or one for each of {len(targets)} targets, "
            f"but got shape {given.shape}, from {given.min():g}."
        )
    return np.broadcast_to(given.astype(float).T, targets.T.shape).T
