"""A run of training as the page shows it: a frame for each step that there is room and time for."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step, TraceError, network, objective, quote
from funcnet.native.compiled import fastest
from funcnet.present.charts import Picture, loss_curve, picture_of
from funcnet.present.differences import differences
from funcnet.present.digits import FOUR_PLACES, enough_digits, number, told_apart
from funcnet.present.problem import Setup, Weights, has_blown_up, has_risen, rounding_in
from funcnet.present.sheets import Part, layout, named_arrays, part_of, sheet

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
