"""The guards round the slopes: one float from `f`, two points apart, and any nest as one vector."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.options import real_number
from funcnet.checks.secants import as_number
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.trees import Nest


class GuardedGradient(Protocol):
    def __call__(self, f: Function, v: Nest, dx: float | None = None) -> Nest: ...


def guard_secant(formula: Formula) -> Formula:
    @guarding(formula)
    def guarded(f: Function, xmin: float, xmax: float) -> Any:
        xmin, xmax = as_number(xmin), as_number(xmax)
        if xmin == xmax or not math.isfinite(xmax - xmin):
            raise ValueError(
                f"A secant needs two different, finite points, but got {xmin!r} and {xmax!r}. "
                "Move them apart, or leave dx out so that one is chosen."
            )
        return formula(lambda x: as_number(f(x)), xmin, xmax)

    return guarded


def guard_derivative(formula: Formula) -> Formula:
    @guarding(formula)
    def guarded(f: Function, x: float, dx: float | None) -> Any:
        return formula(f, as_number(x), dx if dx is None else real_number("dx", dx, strict=True))

    return guarded


def guard_gradient(formula: Callable[[Function, Array, float | None], Array]) -> GuardedGradient:
    def guarded(f: Function, v: Any, dx: float | None = None) -> Any:
        point, rebuild = flatten(v)
        is_flat = type(v) is np.ndarray and v.ndim == 1
        return rebuild(formula(f if is_flat else lambda moved: f(rebuild(moved)), point, dx))

    guarding(formula)(guarded)
    return guarded
