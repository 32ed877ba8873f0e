"""An objective of one vector, compiled where it can be quoted and will be called enough to pay."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from funcnet.learn.slopes import Function
from funcnet.learn.steps import as_number
from funcnet.native.compiled import Native
from funcnet.native.scan import map_rows
from funcnet.nets.options import real_number, whole_number
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.nodes import Array
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree

_WORTH_COMPILING = 2000  # calls: compiling takes about as long as so many on the evaluator
_MOST_NUMBERS = 1 << 19  # drawn at a time


def quoted_or_none(f: Function, example: Tree) -> Expression | None:
    try:
        return quote(f, example)
    except TraceError:
        return None


def quick(start: Array, max_steps: int, f: Function) -> Function:
    calls = 2 * len(start) * whole_number("max_steps", max_steps, least=0)
    quoted = quoted_or_none(f, start)
    return Native(quoted) if quoted and calls >= _WORTH_COMPILING else quoted or f


def record_draws(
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
            values = map_rows(quoted, draws, native=len(draws) > _WORTH_COMPILING)
        else:
            values = np.array([as_number(f(draw)) for draw in draws])
        for i in np.flatnonzero(values < np.fmin.accumulate(np.append(least, values))[:-1]):
            least = float(values[i])
            yield least, draws[i].copy(), done + int(i) + 1
        done += len(draws)
        count = min(8 * len(draws), max(1, _MOST_NUMBERS // len(start))) if quoted else 1
        draws = rng.uniform(low, high, (min(count, tries - done), len(start)))
