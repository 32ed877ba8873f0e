"""`check_gradient` compares a claimed gradient with central differences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.guards import Function, function, guard, real_number
from funcnet.checks.learning import flat_slopes
from funcnet.learn.secants import Secant, best_secant
from funcnet.learn.slopes import approx_derivative, secant_slope, section, slopes_given
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.trees import Tree, places_in


@stored_by_fields
@dataclass(frozen=True, repr=False)
class GradientCheck:
    """A place is an index; or, in anything deeper than a vector, a tuple of keys and indices."""

    ok: bool
    numeric: Any  # in the structure of the point
    gap: float
    worst: Any
    kinks: list[Any]
    at_worst: tuple[float, float] = (0.0, 0.0)  # the claimed slope, and the secant's

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            return f"The gradient agrees with the secants, to within {self.gap:.2g}."
        claimed, secant = self.at_worst
        digits = next((n for n in range(6, 17) if f"{claimed:.{n}g}" != f"{secant:.{n}g}"), 17)
        place = f" at {self.worst!r}" if self.worst != () else ""
        return (
            f"The gradient is wrong{place}: the claimed slope is {claimed:.{digits}g}, "
            f"but the secant's is {secant:.{digits}g}."
        )


def verdict(
    v: Tree, claimed: Tree, slopes: Sequence[float], best: Sequence[Secant], tolerance: float
) -> GradientCheck:
    """Hold `claimed` against `slopes`, whose own error is judged from the `best` secants."""
    tolerance, numeric = real_number("tolerance", tolerance), np.array(slopes, float)
    exact, bend, _, error, kink = np.array(best, float).reshape(-1, len(Secant._fields)).T
    gaps = abs((given := flat_slopes(v, claimed)) - numeric)
    own_error = 4 * np.nan_to_num(error, posinf=0) + abs(numeric - exact) + kink * abs(bend) / 2
    allowed = tolerance * (abs(numeric) + kink * abs(bend)) + own_error
    failed, places = ~(gaps <= allowed), _places(v)
    ranking = np.where(failed if failed.any() else kink == 0, np.nan_to_num(gaps, nan=np.inf), -1)
    worst = ranking.argmax() if places else None
    return GradientCheck(
        ok=not failed.any(),
        numeric=flatten(v)[1](numeric),
        gap=float(gaps.max(initial=0)),
        worst=None if worst is None else places[worst],
        kinks=[places[i] for i in np.flatnonzero(kink)],
        at_worst=(0.0, 0.0) if worst is None else (given[worst], numeric[worst]),
    )


def _places(v: Tree) -> list[Any]:
    return [place[0] if len(place) == 1 else place for place in places_in(v)]


@guard(f=function, claimed=slopes_given)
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
