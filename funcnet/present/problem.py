"""What a page is about: a network and its data, and what each step does to its loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcnet import Step, backprop_step, network
from funcnet.nets.activations import Activation
from funcnet.nets.labels import one_hot
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.nets.neurons import with_ones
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

    def predict(self, weights: Weights, rows: Array) -> Array:
        return np.asarray(network(*self.activations)(weights)(rows))

    def expected(self, step: Step) -> Array:
        """The targets as a matrix, in which a label is a one-hot row."""
        if self.loss is cross_entropy and self.targets.shape != step.outputs[-1].shape:
            return one_hot(self.targets.ravel(), step.outputs[-1].shape[-1])
        return self.targets.reshape(len(self.targets), -1)


def rounding_in(step: Step, weights: Weights) -> float:
    """How far rounding alone may move the loss: its own, and each score's times its blame."""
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
