"""The objective: how wrong a model is on some data, as a function of its weights alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from funcnet.checks.data import examples
from funcnet.checks.losses import paired
from funcnet.checks.models import closure_of
from funcnet.nets import losses
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import all_rows, mapcar
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import simplified_value
from funcnet.symbolic.tracing.tracer import as_array, is_traced, times
from funcnet.symbolic.trees import Tree, leaves


def objective(
    model: Model, inputs: Any, targets: Any, loss: Loss = mean_squared_error
) -> Callable[[Tree], Any]:
    """The function from weights to the loss of `model(weights)` on all the rows.

    >>> import funcnet as fn
    >>> error = objective(fn.make_neuron, [[1, 2], [3, 4]], [3, 7])
    >>> error([1, 1]), error([1, 0])
    (0.0, 10.0)
    """
    x, y = (_frozen(rows) for rows in examples(inputs, targets)[:2])

    def error(weights: Tree) -> Any:
        dtype = precision_of(weights)
        rows, expected = as_floats(x, dtype), as_floats(y, dtype)
        if not any(map(is_traced, leaves(weights))):
            with suppress(TraceError):
                return simplified_value(lambda w: error_of(model, loss, w, rows, expected), weights)
        return error_of(model, loss, weights, rows, expected, mapcar)

    return error


def error_of(
    model: Model,
    loss: Loss,
    weights: Tree,
    x: Array,
    y: Array,
    over: Callable[..., Any] = all_rows,
    importance: Array | None = None,
) -> Array:
    return loss_of(loss, over(closure_of(model, weights), x), y, importance)


def loss_of(loss: Loss, predicted: Array, y: Array, importance: Array | None = None) -> Array:
    """The loss of all the rows; or the mean of each row's loss, times its importance."""
    if importance is None:
        return paired(loss, predicted, y, trusted=loss in vars(losses).values())
    each = all_rows(lambda p, t: loss_of(loss, p[None], t[None]), predicted, y)
    mean: Array = np.mean(times(importance, each))
    return mean


def one_prediction(model: Model) -> Callable[[Tree, Array], Array]:
    return lambda weights, x: as_array(closure_of(model, weights)(x))


def _frozen(rows: Array) -> Array:
    """A copy that can't change, which tracing therefore needn't copy again."""
    copy = np.array(rows, float)
    copy.flags.writeable = False
    return copy
