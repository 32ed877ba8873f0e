"""The guards round a descent: its options, its best point, and whether it has blown up."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from funcnet.checks.convergence import divergence, is_bounded, warn_ran_out
from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.options import function, real_number, whole_number
from funcnet.checks.secants import as_number
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.trees import Nest, Tree, map_leaves


class GuardedLength(Protocol):
    def __call__(self, v: Tree) -> float: ...


class GuardedUpdate(Protocol):
    def __call__(self, v: Nest, grad: Tree, learning_rate: float = ...) -> Nest: ...


def guard_length(formula: Callable[[list[float]], float]) -> GuardedLength:
    """Takes any nest of numbers as one list."""

    def guarded(v: Tree) -> float:
        return formula(flatten(v)[0].tolist())

    guarding(formula)(guarded)
    return guarded


def guard_update(formula: Callable[[Array, Array, float], Array]) -> GuardedUpdate:
    """Applies the formula to each array of a nest, and to the slopes of the same shape."""

    def guarded(v: Any, grad: Tree, learning_rate: float = math.nan) -> Any:
        return map_leaves(lambda x, slope: formula(x, _like(x, slope), learning_rate), v, grad)

    guarding(formula)(guarded)
    return guarded


class Best(NamedTuple):
    point: Tree
    value: float
    first: float  # the value at the start
    step: int  # the latest, which may be past the best


@dataclass(frozen=True)
class Logged:
    """A function whose value at each point of a descent is wanted afterwards."""

    f: Function
    values: list[float] = field(default_factory=list)


def guard_descent(
    secants: Callable[..., Any], length: GuardedLength
) -> Callable[[Formula], Formula]:
    """Watches each point at which the slope is taken. Running out gives the best, and a warning."""

    def guard(formula: Formula) -> Formula:
        @with_short_traceback
        @guarding(formula)
        def guarded(
            f: Function | Logged,
            start: Tree,
            *,
            learning_rate: float,
            tolerance: float,
            max_steps: int,
            dx: float | None,
            gradient: Function | None,
        ) -> Any:
            check_descent(learning_rate, gradient, tolerance, max_steps)
            f, log = (f.f, f.values) if isinstance(f, Logged) else (f, None)
            slope = gradient or partial(secants, f, dx=dx)
            best: Best | None = None
            grad: Tree = None

            def watched(v: Tree) -> Any:
                nonlocal best, grad
                value = as_number(f(v))
                best = _lowest(best, v, value)
                if log is not None:
                    log.append(value)
                grad = slope(v)
                return grad

            limits = {
                "learning_rate": learning_rate,
                "tolerance": tolerance,
                "max_steps": max_steps,
            }
            end = formula(f, _floats_of(start), gradient=watched, **limits)
            return _ran_out(best) if best and not length(grad) <= tolerance else end

        return guarded

    return guard


def guard_stream(formula: Formula) -> Formula:
    """Raises as soon as a point's value has blown up."""

    def watched(f: Function, points: Iterator[Tree]) -> Iterator[Tree]:
        best = None
        for point in points:
            best = _lowest(best, point, as_number(f(point)))
            yield point

    @guarding(formula)
    def guarded(
        f: Function, start: Tree, *, learning_rate: float, gradient: Function | None, **others: Any
    ) -> Iterator[Tree]:
        check_descent(learning_rate, gradient)
        options = {"learning_rate": learning_rate, "gradient": gradient, **others}
        return watched(f, formula(f, _floats_of(start), **options))

    return guarded


def check_descent(
    learning_rate: float, gradient: Function | None, tolerance: float = 0, max_steps: int = 0
) -> None:
    real_number("learning_rate", learning_rate, strict=True)
    real_number("tolerance", tolerance)
    whole_number("max_steps", max_steps, least=0)
    if gradient is not None:
        function("gradient", gradient, "gradient(f)")


def flat_slopes(v: Tree, grad: Tree) -> Array:
    """`grad` as one vector, in the order of the numbers of `v`: dicts are matched by key."""
    return flatten(map_leaves(lambda x, slope: _like(x, as_floats(slope)), v, grad))[0]


def _floats_of(v: Tree) -> Tree:
    """A copy in float64."""
    point, rebuild = flatten(v)
    return rebuild(point)


def _like(x: Any, slope: Any) -> Any:
    """`slope`, which must have the shape of `x`."""
    if type(x) is type(slope) is float:
        return slope
    if np.shape(slope) != np.shape(x):
        raise ValueError(
            f"Expected a gradient of shape {np.shape(x)}, but got {np.shape(slope)}. "
            "Give one slope for each number, in the same shape."
        )
    return np.asarray(slope) if isinstance(slope, (list, tuple)) else slope


def _lowest(best: Best | None, point: Tree, value: float) -> Best:
    """The best so far, after one more point."""
    first, step = (best.first, best.step + 1) if best else (value, 0)
    if not is_bounded(value, first) or value == math.inf:
        raise divergence(f"step {step}", first, value)
    if best and best.value <= value:
        return best._replace(step=step)
    return Best(point, value, first, step)


def _ran_out(best: Best) -> Tree:
    warn_ran_out(
        f"The gradient was still above the tolerance after {best.step:,} steps. "
        "Raise max_steps, or try another learning rate."
    )
    return best.point
