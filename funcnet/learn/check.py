"""Holding a claimed gradient against central differences."""

from __future__ import annotations

from funcnet.checks.gradients import GradientCheck, verdict
from funcnet.checks.guards import Function
from funcnet.learn.secants import best_secant
from funcnet.learn.slopes import approx_derivative, secant_slope, section
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.trees import Tree


@with_short_traceback
def check_gradient(
    f: Function, v: Tree, claimed: Tree, *, dx: float | None = None, tolerance: float = 1e-6
) -> GradientCheck:
    """Whether `claimed` is the gradient of `f` at `v`. At a kink, any slope between the two passes.

    `dx` is the secants' step, as in `approx_derivative`. `tolerance` is relative to each slope, on
    top of the secants' own error. The result is true if all pass. It has the secants as `numeric`,
    the largest difference as `gap`, its place as `worst`, and the places of `kinks`.

    >>> check = check_gradient(lambda v: v[0] * v[1], [3, 7], [7, 4])
    >>> check.ok, check.worst, round(check.gap, 6)
    (False, 1, 1.0)
    """
    point, rebuild = flatten(v)
    sections = [(section(f, rebuild, point, i), x) for i, x in enumerate(point.tolist())]
    best = [best_secant(secant_slope, f_of_x, x) for f_of_x, x in sections]
    if dx is None:
        return verdict(v, claimed, [secant.slope for secant in best], best, tolerance)
    slopes = [approx_derivative(f_of_x, x, dx) for f_of_x, x in sections]
    return verdict(v, claimed, slopes, best, tolerance)
