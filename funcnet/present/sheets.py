"""This takes the steps that the page shows, and picks the cells of each array for its table."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcnet import Step, backprop_step, make_layer
from funcnet.nets.activations import Activation
from funcnet.nets.losses import Loss, cross_entropy, one_hot
from funcnet.nets.neurons import with_ones
from funcnet.present.formulas import output_names
from funcnet.symbolic.expression.nodes import Array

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
