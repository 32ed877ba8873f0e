"""The page's Check: central differences beside the gradient, and why the two differ if they do."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcnet import Step, check_gradient
from funcnet.present.digits import number
from funcnet.present.formulas import DX
from funcnet.present.problem import Weights, rounding_in
from funcnet.present.sheets import Part
from funcnet.symbolic.expression.nodes import Array


def differences(
    error: Callable[[Weights], Any], step: Step, weights: Weights, parts: Sequence[Part]
) -> tuple[list[Array], str]:
    """The slopes by the weights in a part of each matrix, and a verdict on them."""
    moved = [np.array(matrix, float) for matrix in weights]
    start, claimed = _gathered(moved, parts), _gathered(step.gradients, parts)
    unit = np.fmax(abs(start), 1)  # so that no nudge vanishes beside a huge weight

    def in_units(v: Array) -> Any:
        for matrix, part, cells in zip(moved, parts, _scattered(v * unit, parts), strict=True):
            matrix[part.cells()] = cells
        return error(moved)

    try:
        check = check_gradient(in_units, start / unit, claimed * unit, dx=DX)
    except ValueError:
        return _scattered(start * np.nan, parts), "The loss is not finite near these weights."
    numeric = np.asarray(check.numeric) / unit
    gaps, total = abs(numeric - claimed), sum(matrix.size for matrix in weights)
    which = f"all {total}" if len(start) == total else f"{len(start)} of the {total:,}"
    differ = gaps > 1e-4 * abs(claimed) + 1e-9
    real = differ & (gaps > _rounding_in_slopes(step, weights, DX * unit))
    at_kink = np.isin(np.arange(len(start)), check.kinks)
    causes = {
        "the gap comes from rounding": differ & ~real,
        "the loss has a kink, with no one slope": real & at_kink,
        "the loss bends sharply within dx": real & ~at_kink & check.ok,
    }
    gap, slope = (number(abs(x).max(), 2) for x in (gaps, claimed))
    verdict = [f"Largest gap: {gap}, over {which} weights, whose slopes reach {slope}."]
    verdict += [f"At {n} of them, {cause}." for cause, at in causes.items() if (n := at.sum())]
    return _scattered(numeric, parts), " ".join(verdict)


def _rounding_in_slopes(step: Step, weights: Weights, dx: Array) -> Array:
    """At a perfect fit, no blame carries a score's rounding, until the nudge makes some."""
    layers = zip(step.inputs, step.scores, strict=True)
    nudged = max(np.spacing(abs(Z).max()) * max(abs(A).max(), 1) for A, Z in layers)
    return np.asarray(rounding_in(step, weights) / dx + 100 * nudged)


def _gathered(matrices: Weights, parts: Sequence[Part]) -> Array:
    pairs = zip(matrices, parts, strict=True)
    return np.concatenate([matrix[part.cells()] for matrix, part in pairs], axis=None)


def _scattered(vector: Array, parts: Sequence[Part]) -> list[Array]:
    ends = np.cumsum([len(part.rows) * len(part.columns) for part in parts])
    pairs = zip(np.split(vector, ends[:-1]), parts, strict=True)
    return [cells.reshape(len(part.rows), -1) for cells, part in pairs]
