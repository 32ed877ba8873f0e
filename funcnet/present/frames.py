"""This records a run of training for the page, as a frame for each step that it shows."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step, TraceError, check_gradient, network, objective, quote
from funcnet.native.compiled import fastest
from funcnet.present.charts import Picture, loss_curve, picture_of
from funcnet.present.formulas import DX
from funcnet.present.sheets import (
    FOUR_PLACES,
    Part,
    Setup,
    Weights,
    enough_digits,
    has_blown_up,
    has_risen,
    layout,
    named_arrays,
    number,
    part_of,
    rounding_in,
    sheet,
    told_apart,
)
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


_SIDE = 9  # rows and columns of an array that are shown
_BYTES = 1_600_000  # for all the frames
_WORK = 5e10  # multiply-adds for all the finite differences: a few seconds
_CALL = 1e6  # what calling Python for one layer costs, in multiply-adds
_CALLS = 8  # of the loss, to check one weight
_FEW = 8  # frames, for whose sake a large network has fewer weights checked

Frame = dict[str, Any]


class Sampling(NamedTuple):
    """What all the frames have in common, and for how many there is time."""

    parts: dict[str, Part]
    error: Callable[[Weights], Any]
    picture: Picture
    most_frames: float


def recorded(problem: Setup, weights: Weights, first: Step, steps: int) -> dict[str, Any]:
    plan = _plan(problem, weights, first, steps)
    frame = partial(_frame, problem, plan)
    frames, losses, rises = [frame(1, weights, first, FOUR_PLACES)], [first.loss], []
    room = int(max(2, min(plan.most_frames, _BYTES / _bytes(frames))))
    for_rises = 0 if room >= steps else room // 3
    spaced = set(np.linspace(1, steps, min(steps, room - for_rises)).round().tolist())
    for count, (before, step) in enumerate(islice(_steps(problem, weights, first), steps), 1):
        losses.append(step.new_loss)
        if rose := has_risen(step, before):
            rises.append(count)
        is_shown = count in spaced or has_blown_up(step) or (rose and len(rises) <= for_rises)
        if is_shown and count > 1:
            frames.append(frame(count, before, step, frames[-1]["digits"]))
    while len(frames) > 2 and _bytes(frames) > _BYTES:  # later frames may have longer numbers
        frames = _thinned(frames)
    return plan.picture.data | {
        "layouts": {name: layout(part) for name, part in plan.parts.items()},
        "frames": frames,
        "curve": loss_curve(losses, rounding_in(first, weights)),
        "rises": rises,
    }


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
    most_frames = min(steps, _WORK / each / count)
    error: Callable[[Weights], Any] = objective(network(*activations), first.inputs[0], y, loss)
    with suppress(TraceError):
        example = [np.asarray(matrix, float) for matrix in weights]
        error = fastest(quote(error, example), _CALLS * count * most_frames)
    return Sampling(parts | nudged, error, picture_of(problem, first), most_frames)


def _frame(
    problem: Setup, plan: Sampling, count: int, weights: Weights, step: Step, least_digits: int
) -> Frame:
    """A frame has no fewer digits than the last, so that the tables don't flicker."""
    digits = enough_digits(problem, step, weights, least_digits)
    arrays = named_arrays(step, weights, problem.expected(step))
    cells = {name: array[plan.parts[name].cells()] for name, array in arrays.items()}
    nudged = {name: part for name, part in plan.parts.items() if name not in arrays}
    slopes, verdict = differences(plan.error, step, weights, list(nudged.values()))
    cells |= zip(nudged, slopes, strict=True)
    return {
        "step": count,
        "digits": digits,
        "change": _change(step, weights, min(digits, 5)),
        "warning": _warning(step, weights),
        "sheets": {name: sheet(each, digits) for name, each in cells.items()},
        "verdict": verdict,
        "drawn": plan.picture.drawn(weights),
    }


def _change(step: Step, weights: Weights, digits: int) -> str:
    old, new = number(step.loss, digits), number(step.new_loss, digits)
    if has_risen(step, weights):
        old, new = told_apart(step.loss, step.new_loss, digits)
    elif step.new_loss > step.loss and old != new:
        new += " (rounding)"
    return f"loss {old} \N{RIGHTWARDS ARROW} {new}"


def _warning(step: Step, weights: Weights) -> str:
    if has_blown_up(step):
        return "This step raised the loss beyond any number, so training ends. Try a smaller rate."
    overshot = "This step raised the loss: it overshot. Try a smaller learning rate."
    return overshot if has_risen(step, weights) else ""


def _bytes(frames: list[Frame]) -> int:
    return len(json.dumps(frames))


def _thinned(frames: list[Frame]) -> list[Frame]:
    """Without every fourth, but with the first and the last."""
    return [frame for k, frame in enumerate(frames[:-1]) if k % 4 != 1] + frames[-1:]
