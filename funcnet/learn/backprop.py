"""One step of backpropagation, with every array kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from funcnet.checks.backprop import guard_backprop
from funcnet.learn.descent import update_parameters
from funcnet.learn.objective import loss_of, objective
from funcnet.nets.activations import Activation, softmax, tanh
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.nets.neurons import network, with_ones
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import gradient
from funcnet.symbolic.mapcar import mapcar

Arrays = tuple[Array, ...]


@dataclass(frozen=True, repr=False)
class Step:
    """What `backprop_step` gives. Each tuple has one entry for each layer, first layer first.

    A layer takes its `inputs` to `scores`, and its activation takes those to `outputs`. `deltas`
    are the slopes of the `loss` along the scores, and `gradients` along the weights. `new_loss` is
    the loss of the `new_weights`.

    >>> import funcnet as fn
    >>> step = backprop_step(fn.random_weights([2, 4, 3]), *fn.spiral(6))
    >>> step
    <Step of a 2-4-3 network on 6 rows: loss 1.183 -> 1.076>
    >>> X, H = step.inputs
    >>> X.shape, H.shape
    ((6, 2), (6, 4))
    """

    inputs: Arrays
    scores: Arrays
    outputs: Arrays
    loss: float
    deltas: Arrays
    gradients: Arrays
    new_weights: Arrays
    new_loss: float

    def __repr__(self) -> str:
        sizes = "-".join(str(rows.shape[-1]) for rows in (self.inputs[0], *self.scores))
        change = f"loss {self.loss:.4g} -> {self.new_loss:.4g}"
        return f"<Step of a {sizes} network on {len(self.inputs[0]):,} rows: {change}>"


@guard_backprop
def backprop_step(
    weights: Sequence[Array],
    inputs: Any,
    targets: Any,
    *,
    activations: Sequence[Activation] = (tanh, softmax),
    loss: Loss = cross_entropy,
    learning_rate: float = 0.5,
) -> Step:
    """Go forward to the loss, pass the blame back, and move every weight against its gradient.

    `weights` has a matrix for each layer, and `activations` a function for each. `loss` compares
    the outputs for all the rows of `inputs` with `targets`. Each weight moves by `learning_rate`
    times its gradient.

    >>> import funcnet as fn
    >>> step = backprop_step(fn.random_weights([2, 4, 3]), *fn.spiral(6))
    >>> [g.shape for g in step.gradients], step.new_loss < step.loss
    ([(3, 4), (5, 3)], True)
    """
    W, layers = weights, range(len(weights))
    error = objective(network(*activations), inputs, targets, loss)
    before = float(error(W))

    def forward(A: Array, k: int) -> Any:
        return mapcar(activations[k], with_ones(A) @ W[k])

    def loss_of_scores(scores: Array) -> Any:
        return loss_of(loss, mapcar(activations[-1], scores), targets)

    def backward(D: Array, k: int) -> Any:
        return through(activations[k], Z[k], D @ W[k + 1][:-1].T)

    A = tuple(accumulate(layers, forward, initial=inputs))
    Z = tuple(with_ones(A[k]) @ W[k] for k in layers)
    last = gradient(loss_of_scores)(Z[-1])
    D = tuple(accumulate(reversed(layers[:-1]), backward, initial=last))[::-1]
    G = tuple(with_ones(A[k]).T @ D[k] for k in layers)
    V = update_parameters(tuple(W), G, learning_rate)
    return Step(
        inputs=A[:-1],
        scores=Z,
        outputs=A[1:],
        loss=before,
        deltas=D,
        gradients=G,
        new_weights=V,
        new_loss=float(error(V)),
    )


def through(activation: Activation, scores: Array, blame: Array) -> Any:
    """Blame for an activation's outputs, as blame for its scores: for tanh, times 1 - H * H."""
    return gradient(lambda z: np.sum(mapcar(activation, z) * blame))(scores)
