"""A search or a descent over one vector of weights, compiled where that is possible and pays."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import tee

import numpy as np
from toolz import compose_left

from funcnet.checks.data import checked_weights
from funcnet.checks.options import real_number, whole_number
from funcnet.checks.secants import as_number
from funcnet.learn.results import Found
from funcnet.learn.search import checked_generator, first_within
from funcnet.learn.slopes import Function, approx_gradient
from funcnet.native.compiled import Native
from funcnet.native.scan import map_rows
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree

_WORTH_COMPILING = 2000  # calls: compiling takes about as long as so many on the evaluator
_MOST_NUMBERS = 1 << 19  # drawn at a time


def quoted_or_none(f: Function, example: Tree) -> Expression | None:
    try:
        return quote(f, example)
    except TraceError:
        return None


def descend_from(
    weights: Tree,
    descend: Callable[..., Array],
    max_steps: int,
    dx: float | None,
    slope: Function | None,
    f: Function,
) -> Found:
    start, unravel = ravel(checked_weights(weights))
    error, losses = compose_left(unravel, f), list[float]()
    if quoted := quoted_or_none(error, start):
        calls = 2 * len(start) * whole_number("max_steps", max_steps, least=0)
        error = Native(quoted) if calls >= _WORTH_COMPILING else quoted

    def logged(v: Array) -> float:
        losses.append(error(v))
        return losses[-1]

    def slopes(v: Array) -> Array:
        return ravel(slope(unravel(v)))[0] if slope else approx_gradient(error, v, dx)

    best = descend(logged, start, max_steps=max_steps, gradient=slopes)
    return Found(unravel(best), losses, len(losses) - 1)


def search_from(
    weights: Tree, threshold: float, tries: int, bounds: tuple[float, float], seed: int, f: Function
) -> Found:
    start, unravel = ravel(checked_weights(weights))
    rng, error = checked_generator(threshold, tries, seed), compose_left(unravel, f)
    records, log = tee(_record_draws(start, rng, bounds, int(tries), error))
    best = first_within(threshold, ((value, draw) for value, draw, _ in records))
    losses = []
    for value, _, number in log:
        losses.append(value)
        if value <= threshold:
            return Found(unravel(best), losses, number)
    return Found(unravel(best), losses, int(tries))


def _record_draws(
    start: Array, rng: np.random.Generator, bounds: tuple[float, float], tries: int, f: Function
) -> Iterator[tuple[float, Array, int]]:
    """Of `start` and then uniform draws, those that beat all before them: value, draw, number."""
    if np.shape(bounds) != (2,):
        raise ValueError(f"Expected bounds as (low, high), not {bounds!r}.")
    low = real_number("the lower of the bounds", bounds[0], least=-math.inf)
    high = real_number("the upper of the bounds", bounds[1], least=low, strict=True)
    quoted, least, draws, done = quoted_or_none(f, start), math.inf, start[None], 0
    while len(draws):
        if quoted:
            values = map_rows(quoted, draws)
        else:
            values = np.array([as_number(f(draw)) for draw in draws])
        for i in np.flatnonzero(values < np.fmin.accumulate(np.append(least, values))[:-1]):
            least = float(values[i])
            yield least, draws[i].copy(), done + int(i) + 1
        done += len(draws)
        count = min(8 * len(draws), max(1, _MOST_NUMBERS // len(start))) if quoted else 1
        draws = rng.uniform(low, high, (min(count, tries - done), len(start)))
