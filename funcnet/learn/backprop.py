"""One step of backpropagation, with every array kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from funcnet.checks.data import checked_weights, examples
from funcnet.checks.losses import paired
from funcnet.checks.options import real_number
from funcnet.learn.descent import update_parameters
from funcnet.learn.objective import objective
from funcnet.nets.activations import Activation, softmax, tanh
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.nets.neurons import network, with_ones
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import gradient
from funcnet.symbolic.mapcar import mapcar

Arrays = tuple[Array, ...]


@dataclass(frozen=True)
class Step:
    """Each tuple has one entry for each layer, first layer first.

    >>> import funcnet as fn
    >>> X, H = backprop_step(fn.random_weights([2, 4, 3]), *fn.spiral(6)).inputs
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


def backprop_step(
    weights: Sequence[Array],
    inputs: Array,
    targets: Array,
    *,
    activations: Sequence[Activation] = (tanh, softmax),
    loss: Loss = cross_entropy,
    learning_rate: float = 0.5,
) -> Step:
    """Go forward to the loss, pass the blame back, and move every weight against its gradient.

    >>> import funcnet as fn
    >>> step = backprop_step(fn.random_weights([2, 4, 3]), *fn.spiral(6))
    >>> [g.shape for g in step.gradients], step.new_loss < step.loss
    ([(3, 4), (5, 3)], True)
    """
    W, X, Y = _checked(weights, inputs, targets, learning_rate)
    error = objective(network(*activations), X, Y, loss)
    before, layers = error(W), range(len(W))

    def forward(A: Array, k: int) -> Array:
        return mapcar(activations[k], with_ones(A) @ W[k])

    def backward(D: Array, k: int) -> Array:
        return through(activations[k], Z[k], D @ W[k + 1][:-1].T)

    A = tuple(accumulate(layers, forward, initial=X))
    Z = tuple(with_ones(A[k]) @ W[k] for k in layers)
    last = gradient(lambda z: paired(loss, mapcar(activations[-1], z), Y))(Z[-1])
    D = tuple(accumulate(reversed(layers[:-1]), backward, initial=last))[::-1]
    G = tuple(with_ones(A[k]).T @ D[k] for k in layers)
    V = update_parameters(W, G, learning_rate)
    return Step(A[:-1], Z, A[1:], float(before), D, G, V, float(error(V)))


def through(activation: Callable[[Array], Array], scores: Array, blame: Array) -> Array:
    """Blame for an activation's outputs, as blame for its scores: for tanh, times 1 - H * H."""
    return gradient(lambda z: np.sum(mapcar(activation, z) * blame))(scores)


def _checked(weights: Sequence[Array], inputs: Array, targets: Array, rate: float) -> Arrays:
    real_number("learning_rate", rate)
    W = checked_weights(tuple(map(np.asarray, weights)))
    X, Y = (rows.astype(W[0].dtype) for rows in examples(inputs, targets)[:2])
    return W, X.reshape(len(X), -1) if X.ndim == 1 else X, Y
