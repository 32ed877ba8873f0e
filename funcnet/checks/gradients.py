"""The verdict of `check_gradient`: how far a claimed slope may lie from a secant, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.guards import real_number
from funcnet.checks.learning import flat_slopes
from funcnet.learn.secants import Secant
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.trees import Tree, leaves, paths, structure_of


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
    pairs = zip(paths(structure_of(v)), leaves(v), strict=True)
    places = [path + index for path, leaf in pairs for index in np.ndindex(np.shape(leaf))]
    return [place[0] if len(place) == 1 else place for place in places]
