"""Keeping watch over a descent: its options, its best point, and whether it has blown up."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.convergence import divergence, is_bounded, warn_ran_out
from funcnet.checks.options import real_number, whole_number
from funcnet.checks.secants import as_number
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.trees import Tree


class Best(NamedTuple):
    point: Tree
    value: float
    first: float  # the value at the start


def check_descent(learning_rate: float, tolerance: float = 0, max_steps: int = 0) -> None:
    real_number("learning_rate", learning_rate, strict=True)
    real_number("tolerance", tolerance)
    whole_number("max_steps", max_steps, least=0)


def floats_of(v: Tree) -> Tree:
    """A copy in float64."""
    point, unravel = ravel(v)
    return unravel(point)


def like(x: Array, slope: Array) -> Array:
    """`slope`, which must have the shape of `x`."""
    if type(x) is type(slope) is float:
        return slope
    if np.shape(slope) != np.shape(x):
        raise ValueError(
            f"Expected a gradient of shape {np.shape(x)}, but got {np.shape(slope)}. "
            "Give one slope for each number, in the same shape."
        )
    return np.asarray(slope) if isinstance(slope, (list, tuple)) else slope


def lowest(best: Best | None, point: Tree, value: Any, step: int) -> Best:
    value = as_number(value)
    best = best or Best(point, value, value)
    if not is_bounded(value, best.first) or value == np.inf:
        raise divergence(f"step {step}", best.first, value)
    return Best(point, value, best.first) if value < best.value else best


def watched(f: Callable[[Tree], Any], points: Iterable[Tree]) -> Iterator[Tree]:
    best = None
    for step, point in enumerate(points):
        best = lowest(best, point, f(point), step)
        yield point


def gave_up(best: Best, steps: int) -> Tree:
    warn_ran_out(
        f"The gradient was still above the tolerance after {steps:,} steps. "
        "Raise max_steps, or try another learning rate."
    )
    return best.point
