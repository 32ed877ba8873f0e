"""This takes the steps that the page shows, and makes the tables and pictures of each.

In a picture, a place is a share of the way across, and down. It takes the same room at every step.
"""

import base64
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step, backprop_step, make_layer
from funcnet.nets.activations import Activation
from funcnet.nets.losses import Loss, cross_entropy, one_hot
from funcnet.nets.neurons import with_ones
from funcnet.present.formulas import output_names
from funcnet.present.terminal import COLOURS, Window, classes_of, window_round
from funcnet.symbolic.expression.nodes import Array

_GRID, _MOST_POINTS = 48, 600
_MOST_IN_LAYER, _MOST_NEURONS = 32, 256
Weights = Sequence[Array]


class Setup(NamedTuple):
    inputs: Array
    targets: Array
    activations: Sequence[Activation]
    loss: Loss
    rate: float

    def step_from(self, weights: Weights) -> Step:
        x, y, activations, loss, rate = self
        return backprop_step(weights, x, y, activations=activations, loss=loss, learning_rate=rate)

    def layers(self, weights: Weights, rows: Array) -> list[Array]:
        """Return the rows, and then what each layer makes of them."""
        found = [rows]
        for matrix, activation in zip(weights, self.activations, strict=True):
            found.append(np.asarray(make_layer(matrix, activation)(found[-1]), float))
        return found

    def expected(self, step: Step) -> Array:
        """Return the targets as a matrix, in which a label is a one-hot row."""
        if self.loss is cross_entropy and self.targets.shape != step.outputs[-1].shape:
            return one_hot(self.targets.ravel(), step.outputs[-1].shape[-1])
        return self.targets.reshape(len(self.targets), -1)


def rounding_in(step: Step, weights: Weights) -> float:
    """Return how far rounding may move the loss: its own, and each score's times its blame."""
    layers = zip(step.inputs, weights, step.deltas, strict=True)
    unit = 8 * np.finfo(step.scores[0].dtype).eps
    of_scores = sum(np.sum(abs(with_ones(A)) @ abs(unit * W) * abs(D)) for A, W, D in layers)
    return float(unit * abs(step.loss) + of_scores)


def has_blown_up(step: Step) -> bool:
    return not (
        math.isfinite(step.new_loss) and all(np.isfinite(w).all() for w in step.new_weights)
    )


def has_risen(step: Step, weights: Weights) -> bool:
    rise = step.new_loss - step.loss
    return has_blown_up(step) or (rise > 0 and rise > rounding_in(step, weights))


class Part(NamedTuple):
    """The rows and columns that are shown, of an array of `shape`."""

    shape: tuple[int, ...]
    rows: list[int]
    columns: list[int]

    def cells(self) -> tuple[Array, ...]:
        return np.ix_(self.rows, self.columns)


def named_arrays(step: Step, weights: Weights, expected: Array) -> dict[str, Array]:
    names = output_names(len(weights))
    arrays = {"Y": expected, "loss": np.array([[step.loss]])}
    arrays |= {f"ones({name})": with_ones(x) for name, x in zip(names, step.inputs, strict=False)}
    arrays |= dict(zip(names[1:], step.outputs, strict=True))
    layered = weights, step.scores, step.deltas, step.gradients, step.new_weights
    for letter, parts in zip("WZDGV", layered, strict=True):
        arrays |= {f"{letter}{k}": part for k, part in enumerate(parts, 1)}
    return arrays


def part_of(name: str, shape: tuple[int, ...], side: int) -> Part:
    """Return the first `side` rows and columns, and always the bias row and the column of 1s."""

    def first(count: int, and_last: bool) -> list[int]:
        return [*range(min(side, count - and_last)), *[count - 1] * and_last]

    return Part(shape, first(shape[0], name[0] in "WGVN"), first(shape[1], name.startswith("ones")))


def packed(numbers: Array | list[float], kind: str = "<f8") -> str:
    """Return the numbers' bytes as text, whose length depends only on how many there are."""
    return base64.b64encode(np.asarray(numbers).astype(kind).tobytes()).decode()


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
