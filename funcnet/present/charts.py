"""This computes the page's pictures: the network for two inputs, and its curve for one.

A place is a share of the way across, and down. A picture takes the same room at every step.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step
from funcnet.present.sheets import Setup, Weights, packed, part_of
from funcnet.present.terminal import COLOURS, Window, classes_of, window_round
from funcnet.symbolic.expression.nodes import Array

_GRID, _MOST_POINTS = 48, 600
_MOST_IN_LAYER, _MOST_NEURONS = 32, 256


class Picture(NamedTuple):
    """The data, which stays, and what a step's weights make of it."""

    data: dict[str, Any]
    drawn: Callable[[Weights], Any]


def picture_of(problem: Setup, first: Step) -> Picture:
    """Return the network for two inputs, a curve for one input and one output, or else nothing."""
    x, y, outputs = first.inputs[0], problem.expected(first), first.outputs[-1]
    some = slice(None, None, math.ceil(len(x) / _MOST_POINTS))
    if x.shape[1] == y.shape[1] == outputs.shape[1] == 1:
        points = np.hstack([x, y]).astype(float)
        window = window_round(points)
        ends = np.array([points.min(axis=0), points.max(axis=0)])
        scatter = {"places": _places(window, points[some]), "corners": _places(window, ends)}
        scatter["ends"] = ends.T.tolist()
        return Picture({"scatter": scatter}, partial(_curve, problem, window))
    if x.shape[1] != 2:
        return Picture({}, lambda weights: None)
    window, most = window_round(x), min(_MOST_IN_LAYER, _MOST_NEURONS // len(first.scores))
    # Several outputs are classes if the targets are labels, or rows of probabilities.
    are_classes = outputs.shape[1] > 1 and (y.shape[1] == 1 or np.allclose(y.clip(0).sum(1), 1))
    middle = None if are_classes else float(y[:, 0].min() / 2 + y[:, 0].max() / 2)
    plane = {
        "places": _places(window, x[some]),
        "classes": classes_of(_votes(y[some], middle)).clip(0).tolist(),
        "colours": COLOURS,
        "middle": middle,
        "widths": [2, *(scores.shape[1] for scores in first.scores)],
        "most": most,
    }
    return Picture({"plane": plane}, partial(_network, problem, window, middle, most))


def _places(window: Window, points: Array) -> Any:
    return window.shares(points).round(4).tolist()


def _curve(problem: Setup, window: Window, weights: Weights) -> str:
    """Return how far down the network's curve is, at even steps across the window."""
    along: Array = np.linspace(window.low[:1], window.high[:1], _GRID)
    return packed(window.shares(np.hstack([along, problem.layers(weights, along)[-1]]))[:, 1])


def _votes(outputs: Array, middle: float | None) -> Array:
    """Return a column for each class. A number's two classes are below `middle` and above it."""
    return outputs if middle is None else (outputs[:, :1] - middle) * [-1, 1]


def _network(
    problem: Setup, window: Window, middle: float | None, most: int, weights: Weights
) -> dict[str, Any]:
    """Return the regions, and for `most` neurons of each layer, their pictures and weights."""
    layers = problem.layers(weights, window.grid(_GRID, _GRID))
    votes = _votes(layers[-1], middle)
    second, best = np.sort(votes)[:, -2:].T
    coarse = [layer[:, :most].T.reshape(-1, _GRID, _GRID)[:, 1::3, 1::3] for layer in layers]
    shown = [matrix[part_of("W", matrix.shape, most).cells()] for matrix in weights]
    return {
        "classes": packed(votes.argmax(axis=1) % len(COLOURS), "i1"),
        "leads": _shades(best - second),
        "neurons": [[_shades(neuron) for neuron in layer] for layer in coarse],
        "weights": [packed(np.round(127 * np.tanh(matrix / 4)), "i1") for matrix in shown],
    }


def _shades(values: Array) -> str:
    """Return a byte for each value, with the largest in size as 127 or -127."""
    finite = np.nan_to_num(values)
    return packed(np.round(finite / (abs(finite).max() or 1) * 127), "i1")
