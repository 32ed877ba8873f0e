"""The pictures beside the page's arrays. A place is a share of the way across, and down."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step
from funcnet.present.sheets import Setup, Weights, told_apart
from funcnet.present.terminal import COLOURS, Window, classes_of, regions, window_round
from funcnet.symbolic.expression.nodes import Array

_GRID, _MOST_POINTS = 60, 600


class Picture(NamedTuple):
    """The data, which stays, and what a step's weights make of it."""

    data: dict[str, Any]
    drawn: Callable[[Weights], Any]


def loss_curve(losses: list[float], rounding: float) -> dict[str, Any]:
    values = np.array(losses)
    low, high = (f(values[np.isfinite(values)]) for f in (np.min, np.max))
    if high - low <= rounding:
        values, high = np.where(np.isfinite(values), low, values), low
    logarithmic = bool(0 < 50 * low < high)
    heights = np.log(values) - np.log(low) if logarithmic else values - low
    top = np.max(heights[np.isfinite(heights)]) or 1
    down = 1 - np.nan_to_num(heights / top, nan=1, posinf=1, neginf=0)
    return {
        "title": "Loss" + ", log scale" * logarithmic,
        "places": np.column_stack([np.linspace(0, 1, len(values)), down]).round(4).tolist(),
        "across": ["0", "step", str(len(values) - 1)],
        "up": told_apart(low, high, 3),
    }


def picture_of(problem: Setup, first: Step) -> Picture:
    """Regions, for two inputs and classes; a curve, for one input and one output; else nothing."""
    x, y, start = first.inputs[0], problem.expected(first), first.outputs[-1]
    some = slice(None, None, math.ceil(len(x) / _MOST_POINTS))
    if x.shape[1] == y.shape[1] == start.shape[1] == 1:
        points = np.hstack([x, y])
        window = window_round(np.vstack([points, np.hstack([x, start])]))
        (left, right), up = (told_apart(low, high, 3) for low, high in zip(*window, strict=True))
        places = window.shares(points[some]).round(4).tolist()
        scatter = {"places": places, "across": [left, "X", right], "up": up}
        return Picture({"scatter": scatter}, partial(_curve, problem, window))
    single = y.shape[1] == 1 or (y.sum(axis=1) == 1).all()
    if x.shape[1] == 2 and single and np.isin(y, (0, 1)).all():
        window = window_round(x)
        places = window.shares(x[some]).round(4).tolist()
        plane = {"places": places, "classes": classes_of(y[some]).tolist(), "colours": COLOURS}
        return Picture({"plane": plane}, partial(_regions, problem, window))
    return Picture({}, lambda weights: None)


def _curve(problem: Setup, window: Window, weights: Weights) -> Any:
    along: Array = np.linspace(window.low[:1], window.high[:1], _GRID)
    places = window.shares(np.hstack([along, problem.predict(weights, along)]))
    return places[~np.isnan(places[:, 1])].clip(-99, 99).round(4).tolist()


def _regions(problem: Setup, window: Window, weights: Weights) -> list[str]:
    found = regions(partial(problem.predict, weights), window, _GRID, _GRID)
    return ["".join(map(str, row)) for row in (found.clip(0) % len(COLOURS)).tolist()]
