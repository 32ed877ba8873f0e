"""One step of backpropagation, with every array kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from funcnet.checks.guards import guard, real_number
from funcnet.checks.learning import layers_and_rows
from funcnet.learn.descent import update_parameters
from funcnet.learn.objective import loss_of
from funcnet.nets.activations import Activation, softmax, tanh
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.nets.neurons import make_layer, with_ones
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import gradient, value_and_gradient
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, as_number

Arrays = tuple[Array, ...]


@stored_by_fields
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


@guard(layers_and_rows, learning_rate=real_number)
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

    def forward(W: Sequence[Array]) -> Arrays:
        def layer(A: Array, k: int) -> Any:
            return make_layer(W[k], activations[k])(A)

        return tuple(accumulate(layers, layer, initial=inputs))

    @value_and_gradient
    def loss_and_blame(scores: Array) -> Any:
        return loss_of(loss, mapcar(activations[-1], scores), as_floats(targets))

    def backward(D: Array, k: int) -> Any:
        return through(activations[k], Z[k], D @ np.transpose(W[k + 1][:-1]))

    A = forward(W)
    Z = tuple(with_ones(A[k]) @ W[k] for k in layers)
    before, last = loss_and_blame(Z[-1])
    D = tuple(accumulate(reversed(layers[:-1]), backward, initial=last))[::-1]
    G = tuple(with_ones(A[k]).T @ D[k] for k in layers)
    V = update_parameters(tuple(W), G, learning_rate)
    after, _ = loss_and_blame(with_ones(forward(V)[-2]) @ V[-1])
    return Step(A[:-1], Z, A[1:], as_number(before), D, G, V, as_number(after))


def through(activation: Activation, scores: Array, blame: Array) -> Any:
    """Blame for an activation's outputs, as blame for its scores: for tanh, times 1 - H * H."""
    return gradient(lambda z: np.sum(mapcar(activation, z) * blame))(scores)
