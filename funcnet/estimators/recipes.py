"""These are scikit-learn's network, penalty and optimizers, as the closures that `fit` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from toolz import compose_left

from funcnet.estimators.parameters import ACTIVATIONS
from funcnet.fitting.quoting import Recipe
from funcnet.fitting.runs import Trainer
from funcnet.learn.optimizers import Optimizer, adam
from funcnet.nets.activations import softmax
from funcnet.nets.losses import Loss, binary_cross_entropy, cross_entropy, mean_squared_error
from funcnet.nets.neurons import Model, network
from funcnet.nets.random import dropout
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.tracing.tracer import times

_OUTPUTS: dict[str, Any] = {**ACTIVATIONS, "softmax": softmax, "exp": np.exp}


def _poisson(predicted: Array, expected: Array) -> Array:
    log_ratio = np.log(expected) - np.log(predicted)
    deviance: Array = np.mean(times(expected, log_ratio) - expected + predicted)
    return deviance


def _over_outputs(loss: Loss, factor: float = 1) -> Loss:
    """Make a loss add up over outputs, as it does in scikit-learn's gradients."""
    return lambda p, y: loss(p, y) * (factor * p.size / len(p))


# The loss that goes with each activation of the last layer.
_LOSSES: dict[str, Loss] = {
    "softmax": cross_entropy,
    "logistic": _over_outputs(binary_cross_entropy),
    "identity": _over_outputs(mean_squared_error, 0.5),
    "exp": _over_outputs(_poisson),
}


def glorot_weights(sizes: list[int], activation: Any, rng: np.random.RandomState) -> list[Array]:
    spread = 2 if activation == "logistic" else 6
    return [rng.uniform(-1, 1, (n + 1, m)) * (spread / (n + m)) ** 0.5 for n, m in pairwise(sizes)]


def model_of(activation: Any, output: str, rate: float = 0) -> Model:
    hidden = activation if callable(activation) else ACTIVATIONS[activation]
    hidden = compose_left(hidden, dropout(rate)) if rate else hidden
    return lambda w: network(*[hidden] * (len(w) - 1), _OUTPUTS[output])(w)


@dataclass(frozen=True)
class InverseScaling:
    """`first / (1 + rows seen before this epoch) ** power`, as a function of the step."""

    first: float
    power: float = 0
    rows_seen: int = 0
    steps_taken: int = 0
    epoch_rows: int = 0
    epoch_steps: int = 1

    def __call__(self, step: Array) -> Array:
        epochs = (step - 1 - self.steps_taken) // self.epoch_steps
        rate: Array = self.first / (1 + self.rows_seen + epochs * self.epoch_rows) ** self.power
        return rate


def _momentum(rate: InverseScaling, momentum: float, nesterov: bool) -> Optimizer:
    """Return scikit-learn's SGD with momentum.

    Unlike `sgd`'s, this velocity has the rate inside it, which shows when the rate changes.
    """

    def update(weight: Array, gradient: Array, velocity: Any, step: Array) -> tuple[Array, Array]:
        push = -(rate(step) if rate.power else rate.first) * gradient
        velocity = momentum * velocity + push
        return weight + (momentum * velocity + push if nesterov else velocity), velocity

    return Optimizer(np.zeros_like, update)


def _ridge(strength: float) -> Callable[[list[Array]], Array | float]:
    def penalty(matrices: list[Array]) -> Array | float:
        masks = (np.r_[np.full(len(w) - 1, strength / 2), 0][:, None] for w in matrices)  # no bias
        return sum(np.sum(w * w * mask) for w, mask in zip(matrices, masks, strict=True))

    return penalty


def trainer_of(p: Any, loss: Loss | None, rate: InverseScaling, batch_weight: float) -> Trainer:
    """Return the trainer for these parameters. It is cached unless it has a user's closure."""
    moments = p.momentum, p.nesterovs_momentum, p.beta_1, p.beta_2, p.epsilon
    layers = p.activation, p.out_activation_, p.dropout
    make = _trainer.__wrapped__ if loss or callable(p.activation) else _trainer
    return make(layers, loss, p.alpha / batch_weight, p.solver, rate, moments)


@lru_cache(maxsize=16)
def _trainer(
    layers: Any, loss: Any, alpha: float, solver: str, rate: InverseScaling, moments: Any
) -> Trainer:
    momentum, nesterov, beta1, beta2, epsilon = moments
    by_adam = adam(rate.first, beta1=beta1, beta2=beta2, epsilon=epsilon)
    optimizer = by_adam if solver == "adam" else _momentum(rate, momentum, nesterov)
    penalty = _ridge(alpha) if alpha else None
    loss = loss or _LOSSES[layers[1]]
    return Trainer(Recipe(model_of(*layers), loss, optimizer, penalty))
