"""An objective says how wrong a model is on some data, as a function of its weights alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from funcnet.checks.losses import check_has_targets, own_losses, paired
from funcnet.data.ids import row_types
from funcnet.data.models import as_prediction, closure_of
from funcnet.data.parts import Dataset, Rows, at, dataset, each_part, typed, types_of
from funcnet.nets import losses
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.closures import NamedClosure
from funcnet.symbolic.errors import TraceError, scoped
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType
from funcnet.symbolic.mapcar import all_rows, mapcar
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import simplified_value
from funcnet.symbolic.tracing.rows import reading_frames
from funcnet.symbolic.tracing.trace import active
from funcnet.symbolic.tracing.tracer import Tracer, example_of, is_traced, times
from funcnet.symbolic.trees import Tree, leaves, map_leaves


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
    _check_not_targets(loss)
    check_has_targets(targets, loss is not mean_squared_error)
    data = dataset(inputs, targets)
    x, y = frozen_copy(data.inputs), frozen_copy(data.targets)
    error = on_all_rows(partial(error_of, model, loss), model, Dataset(x, y, data.columns))
    return NamedClosure(error, error, "objective", (model, x, y, loss))


def _check_not_targets(loss: Any) -> None:
    """A call in the trainers' order, with weights second, puts the targets in the loss's place."""
    if not callable(loss) and not isinstance(loss, str) and hasattr(loss, "__len__"):
        raise TypeError(
            "Expected loss to be a function, but got data. objective takes no weights: "
            "write objective(model, inputs, targets)(weights)."
        )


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
    """The loss of all the rows; or the mean of each row's loss, times its sample weight."""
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


def on_all_rows(
    error_of: Callable[..., Any], model: Callable[[Any], Any], data: Dataset
) -> Callable[[Tree], Any]:
    """`error_of(weights, x, y, over)` on all the data, in the precision of the weights."""
    x, y = data.inputs, data.targets
    types = cache(dict[DType, tuple[Any, Any]])  # a cache, which the check of purity passes over

    def error(weights: Tree) -> Any:
        if (dtype := precision_of(weights)) not in (in_precision := types()):
            in_precision[dtype] = row_types(model, weights, x), types_of(y, dtype)
        rows, expected = map(typed, (x, y), in_precision[dtype])

        def loss(weights: Tree, over: Callable[..., Any] = all_rows) -> Any:
            with _tracing_in(dtype), reading_frames(data.columns[0]):
                return error_of(weights, each_part(_unrounded, rows), expected, over)

        if not any(map(is_traced, leaves(weights))):
            with suppress(TraceError):
                return simplified_value(loss, weights)
        return loss(weights, mapcar)

    return error


@scoped
def _tracing_in(precision: DType) -> Iterator[None]:
    """A model's captured arrays follow its weights, even under a caller's `gradient`."""
    if (trace := active.get()) is None:
        yield
        return
    before, trace.precision = trace.precision, precision
    try:
        yield
    finally:
        trace.precision = before


def _unrounded(rows: Array) -> Any:
    """The rows in their own type, where the running trace would narrow a plain array."""
    trace = active.get()
    if trace is None or trace.dtype_for(rows.dtype) == rows.dtype:
        return rows
    return Tracer(trace.capture(rows, rows.dtype))


def frozen_copy(rows: Any) -> Any:
    """A copy that can't change, which tracing therefore needn't copy again."""
    copy = map_leaves(np.array, rows, types_of(rows, DOUBLE))
    for part in leaves(copy):
        part.flags.writeable = False
    return copy
