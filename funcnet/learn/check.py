"""Holding a claimed gradient against central differences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.descent import like
from funcnet.checks.options import real_number
from funcnet.checks.secants import along, best_secant
from funcnet.learn.slopes import Function, approx_derivative
from funcnet.symbolic.numbers import as_floats, ravel
from funcnet.symbolic.trees import Tree, leaves, map_leaves, paths, structure_of


@dataclass(frozen=True)
class GradientCheck:
    """A place is an index; or, in anything deeper than a vector, a tuple of keys and indices."""

    ok: bool
    numeric: Tree
    gap: float
    worst: Any
    kinks: list[Any]

    def __bool__(self) -> bool:
        return self.ok


def check_gradient(
    f: Function, v: Tree, claimed: Tree, *, dx: float | None = None, tolerance: float = 1e-6
) -> GradientCheck:
    """Whether `claimed` is the gradient of `f` at `v`. At a kink, any slope between the two passes.

    >>> check = check_gradient(lambda v: v[0] * v[1], [3, 7], [7, 4])
    >>> check.ok, check.worst, round(check.gap, 6)
    (False, 1, 1.0)
    """
    tolerance, (point, unravel) = real_number("tolerance", tolerance), ravel(v)
    claims, _ = ravel(map_leaves(lambda x, slope: like(x, as_floats(slope)), v, claimed))
    sections = [(along(f, point, i, unravel), x) for i, x in enumerate(point.tolist())]
    best = [best_secant(*section) for section in sections]
    exact, bend, _, error, kink = np.array(best, float).reshape(-1, 5).T
    numeric = exact if dx is None else np.array([approx_derivative(*x, dx) for x in sections])
    gaps = abs(claims - numeric)
    own_error = 4 * np.nan_to_num(error, posinf=0) + abs(numeric - exact) + kink * abs(bend) / 2
    allowed = tolerance * (abs(numeric) + kink * abs(bend)) + own_error
    failed, places = ~(gaps <= allowed), _places(v)
    ranking = np.where(failed if failed.any() else kink == 0, np.nan_to_num(gaps, nan=np.inf), -1)
    return GradientCheck(
        ok=not failed.any(),
        numeric=unravel(numeric),
        gap=float(gaps.max(initial=0)),
        worst=places[ranking.argmax()] if places else None,
        kinks=[places[i] for i in np.flatnonzero(kink)],
    )


def _places(v: Tree) -> list[Any]:
    pairs = zip(paths(structure_of(v)), leaves(v), strict=True)
    places = [path + index for path, leaf in pairs for index in np.ndindex(np.shape(leaf))]
    return [place[0] if len(place) == 1 else place for place in places]
