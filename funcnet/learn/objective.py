"""The objective: how wrong a model is on some data, as a function of its weights alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcnet.checks.losses import check_has_targets, own_losses, paired
from funcnet.checks.models import as_prediction, closure_of
from funcnet.checks.objective import frozen_copy, on_all_rows
from funcnet.checks.parts import Dataset, Rows, at, dataset, each_part
from funcnet.nets import losses
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.closures import NamedClosure
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.tracing.tracer import example_of, times
from funcnet.symbolic.trees import Tree


def objective(
    model: Model, inputs: Any, targets: Any, loss: Loss = mean_squared_error
) -> Callable[[Tree], Any]:
    """The function from weights to the loss of `model(weights)` on all the rows.

    `inputs` and `targets` have one row for each example, and are copied. Either may be a dict of
    such rows. `loss` is a function `(predicted, expected) -> number`. With `targets=None`, the
    closure's output is its example's loss.

    >>> import funcnet as fn
    >>> error = objective(fn.make_neuron, [[1, 2], [3, 4]], [3, 7])
    >>> error([1, 1]), error([1, 0])
    (0.0, 10.0)
    """
    check_has_targets(targets, loss is not mean_squared_error)
    data = dataset(inputs, targets)
    x, y = frozen_copy(data.inputs), frozen_copy(data.targets)
    error = on_all_rows(partial(error_of, model, loss), model, Dataset(x, y, data.columns))
    return NamedClosure(error, error, "objective", (model, x, y, loss))


def error_of(
    model: Model,
    loss: Loss,
    weights: Tree,
    x: Rows,
    y: "Rows | None",
    over: Callable[..., Any] = all_rows,
    sample_weight: Array | None = None,
) -> Array:
    closure = closure_of(model, weights, at(each_part(example_of, x), 0))
    predicted = over(lambda row: as_prediction(closure(row)), x)
    error: Array = loss_of(loss, predicted, y, sample_weight)
    return error


def loss_of(
    loss: Loss, predicted: Any, y: "Rows | None", sample_weight: Array | None = None
) -> Any:
    """The loss of all the rows; or the mean of each row's loss, times its importance."""
    if sample_weight is not None:
        return np.mean(times(sample_weight, row_losses(loss, predicted, y)))
    if y is None:
        return np.mean(own_losses(predicted))
    return paired(loss, predicted, y, trusted=is_built_in(loss))


def row_losses(loss: Loss, predicted: Any, y: "Rows | None") -> Any:
    """The loss of each row, taken as a batch of one."""
    if y is None:
        return own_losses(predicted)
    return all_rows(lambda p, target: loss_of(loss, at(p, None), at(target, None)), predicted, y)


def is_built_in(loss: Loss) -> bool:
    return getattr(loss, "__module__", None) == losses.__name__
