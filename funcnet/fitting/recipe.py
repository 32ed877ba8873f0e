"""What `fit` trains, and how."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from funcnet.checks.parts import Rows
from funcnet.learn.objective import error_of
from funcnet.learn.optimizers import Optimizer
from funcnet.learn.step import Stepper, clipped, stepper
from funcnet.nets.losses import Loss
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Tree


@dataclass(frozen=True)
class Recipe:
    model: Model
    loss: Loss
    optimizer: Optimizer
    penalty: Callable[[Any], Array | float] | None = None
    clip: float | None = None

    def batch_loss(
        self, weights: Tree, x: Rows, y: "Rows | None", sample_weight: Array | None = None
    ) -> Array:
        value = error_of(self.model, self.loss, weights, x, y, sample_weight=sample_weight)
        return value + self.penalty(weights) if self.penalty else value

    def stepper(self, f: Callable[..., Any]) -> Stepper:
        if self.clip is None:
            return stepper(f, self.optimizer)
        return stepper(f, self.optimizer, partial(clipped, self.clip))
