"""What a trainer returns, and the `predict` in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from funcnet.learn.examples import Examples, in_order, numbers
from funcnet.learn.objective import closure_of, one_prediction
from funcnet.learn.state import State
from funcnet.native.compiled import Native
from funcnet.native.scan import map_rows, work_of
from funcnet.nets.neurons import Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.nodes import Array, walk
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree, map_leaves

_WORTH_COMPILING = 1 << 28  # multiply-adds in one call
_QUICK_TO_COMPILE = 300  # nodes


@dataclass(frozen=True, eq=False)
class Fit:
    """Trained weights, and `predict`, which takes one example or rows of them.

    >>> import funcnet as fn
    >>> result = fn.gradient_train(fn.make_neuron, [0.0], [[1], [2]], [3, 6])
    >>> round(result.predict([10]), 3), result.predict([[0], [1]]).round(3)
    (30.0, array([0., 3.]))
    """

    weights: Tree
    predict: Callable[[Any], Array] = field(repr=False)
    losses: Array = field(repr=False)
    steps: int = 0  # taken by the trainer; of `randomised_train`, its tries
    validation_losses: Array | None = field(default=None, repr=False)
    state: State | None = field(default=None, repr=False)
    standard_errors: Tree = None


class Found(NamedTuple):
    weights: Tree
    losses: list[float]
    steps: int


def as_fit(model: Model, data: Examples, found: Found) -> Fit:
    predict = predictor(model, found.weights, data)
    return Fit(found.weights, predict, np.array(found.losses), found.steps)


def own_copy(weights: Tree) -> Tree:
    return map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, weights)


def predictor(
    model: Model, weights: Tree, data: Examples, quoted: Expression | None = None
) -> Callable[[Any], Array]:
    """Fixed now: no later change to the weights, or to what the model captured, reaches it."""
    shape, columns = data.inputs.shape[1:], data.columns
    one, many = _ways(model, own_copy(weights), data.inputs[0], quoted)

    def predict(inputs: Any) -> Array:
        x = inputs if type(inputs) is np.ndarray else in_order(inputs, columns)
        x = numbers("inputs", x)
        if x.shape == shape:
            return one(x)
        if x.shape[1:] != shape or not x.ndim:
            raise ValueError(
                f"Expected one example of shape {shape}, or rows of them, but got shape {x.shape}. "
                "Give predict the same columns as in training."
            )
        return many(x) if len(x) else many(np.zeros((1, *shape)))[:0]

    return predict


def _ways(
    model: Model, weights: Tree, example: Array, quoted: Expression | None
) -> tuple[Callable[[Array], Array], ...]:
    dtype = precision_of(weights)
    try:
        f = (quoted or quote(one_prediction(model), weights, as_floats(example, dtype))).given(
            weights
        )
    except TraceError:
        closure = closure_of(model, weights)
        return (lambda x: closure(as_floats(x, dtype)[()])), lambda x: mapcar(
            closure, as_floats(x, dtype)
        )
    work, small = work_of(f.outputs), len(walk(f.outputs)) <= _QUICK_TO_COMPILE
    return Native(f) if small else f, lambda x: map_rows(
        f, x, native=len(x) * work > _WORTH_COMPILING
    )
