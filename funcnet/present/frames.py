"""This records a run of training for the page, as a frame for each step that it shows."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step, TraceError, check_gradient, network, objective, quote
from funcnet.native.compiled import fastest
from funcnet.present.formulas import DX, is_from_scores
from funcnet.present.sheets import (
    Part,
    Picture,
    Setup,
    Weights,
    has_blown_up,
    has_risen,
    named_arrays,
    packed,
    part_of,
    picture_of,
    rounding_in,
)
from funcnet.symbolic.expression.nodes import Array


def differences(
    error: Callable[[Weights], Any], step: Step, weights: Weights, parts: Sequence[Part]
) -> tuple[list[Array], str]:
    """Return the slopes by the weights in a part of each matrix, and a verdict on them."""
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
    gap, slope = (abs(x).max() for x in (gaps, claimed))
    verdict = [f"Largest gap: {gap:.2g}, over {which} weights, whose slopes reach {slope:.2g}."]
    verdict += [f"At {n} of them, {cause}." for cause, at in causes.items() if (n := at.sum())]
    return _scattered(numeric, parts), " ".join(verdict)


def _rounding_in_slopes(step: Step, weights: Weights, dx: Array) -> Array:
    """Return how far rounding alone may move each secant's slope."""
    # At a perfect fit, no blame carries a score's rounding, until the nudge makes some.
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


_SIDE = 9  # rows and columns of an array that are shown
_BYTES = 1_800_000  # for all the frames and formulas
_LAYER_BYTES = 4000  # at most, for a layer's formulas
_VERDICT_BYTES = 200  # by which one verdict may be longer than another
_WORK = 5e10  # multiply-adds for all the finite differences: a few seconds
_CALL = 1e6  # what calling Python for one layer costs, in multiply-adds
_CALLS = 8  # of the loss, to check one weight
_FEW = 8  # steps to check, for whose sake a large network has fewer weights checked

Frame = dict[str, Any]


class Sampling(NamedTuple):
    """What all the frames have in common, and how many there is time to check."""

    parts: dict[str, Part]
    error: Callable[[Weights], Any]
    picture: Picture
    most_checks: int


def recorded(problem: Setup, weights: Weights, first: Step, steps: int) -> dict[str, Any]:
    """Return the page's data: every loss, and a frame for as many steps as fit the file."""
    plan = _plan(problem, weights, first, steps)
    frames, losses, rises = [_frame(problem, plan, 1, weights, first, True)], [first.loss], []
    each = len(json.dumps(frames)) + _VERDICT_BYTES
    room = max(2, (_BYTES - _LAYER_BYTES * len(weights)) // each)
    spaced, for_rises = _spread(range(1, steps + 1), room), room // 3
    checked = _spread(spaced, plan.most_checks)
    for count, (before, step) in enumerate(islice(_steps(problem, weights, first), steps), 1):
        losses.append(step.new_loss)
        if rose := has_risen(step, before):
            rises.append(count)
        is_shown = count in spaced or has_blown_up(step) or (rose and len(rises) <= for_rises)
        if is_shown and count > 1:
            frames.append(_frame(problem, plan, count, before, step, count in checked))
    spare = [frame["step"] for frame in frames[1:-1] if frame["step"] not in rises[:for_rises]]
    dropped = _spread(spare, max(0, len(frames) - room))  # to make room for the rises
    return plan.picture.data | {
        "layouts": {name: part._asdict() for name, part in plan.parts.items()},
        "frames": [frame for frame in frames if frame["step"] not in dropped],
        "curve": {"losses": packed(losses), "rounding": packed([rounding_in(first, weights)])},
        "rises": rises,
    }


def _spread(steps: Sequence[int], most: int) -> list[int]:
    """Return at most `most` of the steps, evenly spaced from the first to the last."""
    return [steps[round(k)] for k in np.linspace(0, len(steps) - 1, min(most, len(steps)))]


def _steps(problem: Setup, weights: Weights, step: Step) -> Iterator[tuple[Weights, Step]]:
    yield weights, step
    while not has_blown_up(step):
        weights, step = step.new_weights, problem.step_from(step.new_weights)
        yield weights, step


def _plan(problem: Setup, weights: Weights, first: Step, steps: int) -> Sampling:
    x, y, activations, loss, _ = problem
    depth, arrays = len(weights), named_arrays(first, weights, problem.expected(first))
    each = _CALLS * (len(x) * sum(w.size for w in weights) + depth * _CALL / 2)
    side = min(_SIDE, int(math.sqrt(_BYTES / 500 / depth)))
    narrow = max(1, min(side, int(math.sqrt(_WORK / min(steps, _FEW) / each / depth))))
    parts = {name: part_of(name, array.shape, side) for name, array in arrays.items()}
    nudged = {f"N{k}": part_of("N", w.shape, narrow) for k, w in enumerate(weights, 1)}
    count = sum(len(part.rows) * len(part.columns) for part in nudged.values())
    most_checks = min(steps, max(2, int(_WORK / each / count)))
    error: Callable[[Weights], Any] = objective(network(*activations), first.inputs[0], y, loss)
    with suppress(TraceError):
        example = [np.asarray(matrix, float) for matrix in weights]
        error = fastest(quote(error, example), _CALLS * count * most_checks)
    return Sampling(parts | nudged, error, picture_of(problem, first), most_checks)


def _frame(
    problem: Setup, plan: Sampling, count: int, weights: Weights, step: Step, is_checked: bool
) -> Frame:
    arrays = named_arrays(step, weights, problem.expected(step))
    cells = {name: array[plan.parts[name].cells()] for name, array in arrays.items()}
    verdict = None
    if is_checked:
        nudged = {name: part for name, part in plan.parts.items() if name not in arrays}
        slopes, verdict = differences(plan.error, step, weights, list(nudged.values()))
        cells |= zip(nudged, slopes, strict=True)
    from_scores = is_from_scores(problem.activations[-1], problem.loss)
    return {
        "step": count,
        "ends": has_blown_up(step),
        "vanishes": from_scores and bool(abs(arrays["P"] - arrays["Y"]).max() > 1 - 5e-5),
        "sheets": {name: packed(each) for name, each in cells.items()},
        "verdict": verdict,
        "drawn": plan.picture.drawn(weights),
    }
