"""One training step as the page shows it: every number already as text, and every colour chosen."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcnet import Step, check_gradient
from funcnet.nets.neurons import with_ones
from funcnet.present.formulas import output_names
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import leaves

DX = 1e-5
_HEATS = "abcdefghi"  # from the most negative number of an array, through 0, to the most positive


def number(x: float) -> str:
    return f"{x:z.4f}" if x == 0 or 5e-5 <= abs(x) < 100 else f"{x:.1e}".replace("e-0", "e-")


def sheet(array: Array, side: int, shape: Sequence[int] = ()) -> list[Any]:
    """`[caption, columns, numbers, heats]` for the top left corner of a matrix of `shape`."""
    corner, (rows, columns) = array[:side, :side], shape or array.shape
    caption = f"{rows} \N{MULTIPLICATION SIGN} {columns}"
    if corner.shape != (rows, columns):
        caption += ", top left corner: {} \N{MULTIPLICATION SIGN} {}".format(*corner.shape)
    finite = np.nan_to_num(corner, posinf=0, neginf=0)
    levels = np.round(4 + 4 * finite / (abs(finite).max() or 1)).astype(int)
    heats = "".join(_HEATS[level] for level in levels.flat)
    return [caption, corner.shape[1], " ".join(map(number, corner.flat)), heats]


def sheets(step: Step, weights: Sequence[Array], targets: Array, side: int) -> dict[str, list[Any]]:
    names = output_names(len(weights))
    arrays = {"Y": targets, "loss": np.array([[step.loss]])}
    arrays |= {f"ones({name})": with_ones(x) for name, x in zip(names, step.inputs, strict=False)}
    arrays |= dict(zip(names[1:], step.outputs, strict=True))
    layered = weights, step.scores, step.deltas, step.gradients, step.new_weights
    for letter, parts in zip("WZDGV", layered, strict=True):
        arrays |= {f"{letter}{k}": part for k, part in enumerate(parts, 1)}
    return {name: sheet(array, side) for name, array in arrays.items()}


def checked(
    error: Callable[[Any], float], step: Step, weights: Sequence[Array], side: int
) -> tuple[dict[str, list[Any]], str]:
    """Finite differences for the top left corner of each matrix, and what they say."""
    moved = [np.array(matrix, float) for matrix in weights]

    def of_corners(corners: list[Array]) -> float:
        for matrix, corner in zip(moved, corners, strict=True):
            matrix[:side, :side] = corner
        return error(moved)

    corners, claimed = ([x[:side, :side] for x in part] for part in (weights, step.gradients))
    try:
        check = check_gradient(of_corners, corners, claimed, dx=DX)
    except ValueError:
        numeric, verdict = (
            [x * np.nan for x in corners],
            "The loss is not finite near these weights.",
        )
    else:
        count, total = (sum(x.size for x in part) for part in (corners, weights))
        which = f"all {total} weights" if count == total else f"{count} of the {total:,} weights"
        numeric, verdict = (
            leaves(check.numeric),
            f"Largest gap: {check.gap:.1e}, over {which}. dx = {DX:g}.",
        )
        if check.kinks:
            verdict += f" {len(check.kinks)} sit at a kink, where there is no one slope."
    pairs = enumerate(zip(numeric, weights, strict=True), 1)
    return {f"N{k}": sheet(x, side, matrix.shape) for k, (x, matrix) in pairs}, verdict


def curve(losses: list[float]) -> dict[str, Any]:
    """The loss curve, in a square of 100 with its origin at the top left."""
    values = np.array(losses)
    low, high = (f(values[np.isfinite(values)]) for f in (np.min, np.max))
    heights = np.log(values / low) if (logarithmic := 0 < 50 * low < high) else values - low
    top = np.max(heights[np.isfinite(heights)]) or 1
    down = 100 - 100 * np.nan_to_num(heights / top, nan=1, posinf=1)
    return {
        "points": np.column_stack([np.linspace(0, 100, len(values)), down]).round(2).tolist(),
        "rises": np.flatnonzero(~(values[1:] <= values[:-1])).tolist(),
        "labels": [f"{high:.3g}", f"{low:.3g}", "Loss" + ", log scale" * bool(logarithmic)],
    }
