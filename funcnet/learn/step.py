"""One training step, in plain NumPy: the loss, its gradient, and the optimizer's move."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.models import same_kind
from funcnet.learn.objective import error_of
from funcnet.learn.optimizers import Optimizer
from funcnet.nets.losses import Loss
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import value_and_gradient
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, structure_of


class Carried(NamedTuple):
    """What each step hands to the next."""

    weights: Tree
    memory: list[Tree]  # the optimizer's, for each array of weights in turn
    steps: Array  # taken so far


@dataclass(frozen=True)
class Recipe:
    """What to train, and how."""

    model: Model
    loss: Loss
    optimizer: Optimizer
    penalty: Callable[[Any], Array | float] | None = None
    clip: float | None = None

    def batch_loss(
        self, weights: Tree, x: Array, y: Array, importance: Array | None = None
    ) -> Array:
        value = error_of(self.model, self.loss, weights, x, y, importance=importance)
        return value + self.penalty(weights) if self.penalty else value

    def step(self, carried: Carried, *batch: Array) -> tuple[Array, Carried]:
        weights, memory, steps = carried
        loss, gradient = value_and_gradient(self.batch_loss)(weights, *batch)
        slopes = clipped(leaves(gradient), self.clip)
        steps = steps + 1
        moved = [self.move(*x, steps) for x in zip(leaves(weights), slopes, memory, strict=True)]
        arrays, memories = zip(*moved, strict=True)
        return loss, Carried(assemble_tree(structure_of(weights), arrays), list(memories), steps)

    def move(self, weight: Array, slope: Array, memory: Tree, step: Array) -> tuple[Array, Tree]:
        moved = self.optimizer.update(weight, slope, memory, step.copy())
        advice = "Return the new weight, and memory in the form that init gave."
        return same_kind((weight, memory), moved, "(weight, memory) from update", advice)


def clipped(slopes: list[Array], limit: float | None) -> list[Array]:
    if limit is None:
        return slopes
    # Measured in the greatest slope, no square overflows.
    unit = 1 / reduce(np.maximum, (np.max(abs(slope)) for slope in slopes if slope.size), 1)
    length = np.sqrt(sum(np.sum(np.square(unit * slope)) for slope in slopes))
    return [slope * np.minimum(1, unit * limit / length) for slope in slopes]
