"""What a trainer returns, and the `predict` in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.data import Examples, in_order, numbers
from funcnet.checks.models import closure_of
from funcnet.learn.objective import one_prediction
from funcnet.learn.state import State
from funcnet.native.choice import work_of
from funcnet.native.compiled import fastest
from funcnet.native.scan import map_rows
from funcnet.nets.neurons import Closure, Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array, Shape, walk
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree, map_leaves

_USUAL_USE = 50_000  # operations: people call a small model many times, and a large one few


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
    one, many = _ways(model, own_copy(weights), data.inputs[0], quoted)
    return partial(_predict, data.inputs.shape[1:], data.columns[0], one, many)


def is_predictor(f: Any) -> bool:
    return getattr(f, "func", None) is _predict


def _predict(shape: Shape, columns: Any, one: Closure, many: Closure, inputs: Any) -> Array:
    x = numbers("inputs", inputs if type(inputs) is np.ndarray else in_order(inputs, columns))
    if x.shape == shape:
        return one(x)
    if x.shape[1:] != shape or not x.ndim:
        raise ValueError(
            f"Expected one example of shape {shape}, or rows of them, but got shape {x.shape}. "
            "Give predict the same columns as in training."
        )
    return many(x) if len(x) else many(np.zeros((1, *shape)))[:0]


def _ways(
    model: Model, weights: Tree, example: Array, quoted: Expression | None
) -> tuple[Closure, Closure]:
    """For one example, and for rows. Those of a quoted model hold no closure, and so pickle."""
    floats = partial(as_floats, dtype=precision_of(weights))
    try:
        f = (quoted or quote(one_prediction(model), weights, floats(example))).given(weights)
    except TraceError:
        closure = closure_of(model, weights)
        return lambda x: closure(floats(x)[()]), lambda x: mapcar(closure, floats(x))
    one = fastest(f, calls=_USUAL_USE / len(walk(f.outputs)))
    return one, partial(_on_rows, f, work_of(f.outputs))


def _on_rows(f: Expression, work: int, rows: Array) -> Array:
    return map_rows(f, rows)
