"""What a trainer returns, and the `predict` in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.ids import (
    check_ids,
    checked_whole,
    quoted_model,
    takes_whole_numbers,
    types_in,
    unquoted_types,
)
from funcnet.checks.models import closure_of
from funcnet.checks.parts import (
    Columns,
    Dataset,
    Names,
    are_rows,
    as_numbers,
    at,
    count_of,
    each_part,
    matched,
    shapes_of,
    typed,
    types_of,
)
from funcnet.learn.state import State
from funcnet.native.choice import usual_calls
from funcnet.native.compiled import fastest
from funcnet.native.rows import map_rows
from funcnet.nets.neurons import Closure, Model
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.tracing.frames import frames_in_use
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import Tree, leaves, map_leaves

_MOST_SHOWN = 8  # weights


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What a trainer returns. Any trainer takes it in place of starting weights.

    `weights`: the trained weights, in the containers that the starting weights had.
    `predict`: takes one example, or rows of them.
    `losses`: the training loss as it went; for `fit`, one for each epoch.
    `steps`: how many the trainer took; for `randomised_train`, its tries.
    `validation_losses`, `state`: from `fit`, the held-out losses, and a `State` to go on from.
    `standard_errors`: from `least_squares`, in the containers of the weights.
    `target_columns`: the targets' names, if they were a frame, by which a later trainer goes.

    >>> import funcnet as fn
    >>> result = fn.gradient_train(fn.make_neuron, [0.0], [[1], [2]], [3, 6])
    >>> round(result.predict([10]), 3), result.predict([[0], [1]]).round(3)
    (30.0, array([0., 3.]))
    >>> result
    Fit(weights=[3], loss=..., steps=...)
    """

    weights: Any
    predict: Callable[[Any], Any] = field(repr=False)
    losses: Array = field(repr=False)
    steps: int = 0
    validation_losses: Array | None = None
    state: State | None = None
    standard_errors: Any = None
    target_columns: Columns = field(default=None, kw_only=True)

    @property
    def columns(self) -> Names:
        """Of the inputs and of the targets, where those came as frames."""
        inputs = quoted_predictor(self.predict).columns if is_predictor(self.predict) else None
        return inputs, self.state.columns[1] if self.state else self.target_columns

    def __repr__(self) -> str:
        facts = [f"weights={_summary(self.weights)}"]
        if self.standard_errors is not None:
            facts.append(f"standard_errors={_summary(self.standard_errors)}")
        for name, curve in (("loss", self.losses), ("validation_loss", self.validation_losses)):
            if curve is not None and len(curve):
                facts.append(f"{name}={curve[-1]:.4g}")
        return f"Fit({', '.join(facts)}, steps={self.steps})"


class _Digits(float):
    def __repr__(self) -> str:
        return f"{self:.4g}"


def _summary(weights: Tree) -> str:
    """A few numbers are shown, and more are counted."""
    arrays = list(map(np.asarray, leaves(weights)))
    if (count := sum(array.size for array in arrays)) > _MOST_SHOWN:
        return f"<{count:,} {precision_of(weights)} numbers>"
    return repr(map_leaves(_Digits, map_leaves(lambda leaf: np.asarray(leaf).tolist(), weights)))


class Found(NamedTuple):
    weights: Tree
    losses: list[float]
    steps: int


def as_fit(model: Model, data: Dataset, found: Found) -> Fit:
    predict = predictor(model, found.weights, data)
    losses = np.array(found.losses)
    return Fit(found.weights, predict, losses, found.steps, target_columns=data.columns[1])


def own_copy(weights: Tree) -> Tree:
    return map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, weights)


def predictor(
    model: Model, weights: Tree, data: Dataset, quoted: Expression | None = None
) -> Callable[[Any], Any]:
    """Fixed now: no later change to the weights, or to what the model captured, reaches it.

    That of a quoted model holds no closure, and so pickles.
    """
    predict = partial(_predict, shapes_of(data.inputs), data.columns[0])
    try:
        f = (quoted or quoted_model(model, weights, data.inputs)).given(weights)
    except TraceError:
        closure, dtype = closure_of(model, own_copy(weights)), precision_of(weights)

        def taken(x: Any) -> Any:
            return at(typed(x, unquoted_types(x, dtype)), ())

        return partial(predict, lambda x: closure(taken(x)), lambda x: mapcar(closure, taken(x)))
    one = fastest(f, usual_calls(f.outputs))
    predict = partial(predict, one, partial(_on_rows, f, 0))
    return partial(predict, exact=f) if takes_whole_numbers(f) else predict


def is_predictor(f: Any) -> bool:
    return getattr(f, "func", None) is _predict


class QuotedPredictor(NamedTuple):
    """For inputs that are a dict, `columns` and `shape` are dicts with its keys."""

    model: Expression | None  # from one example to its prediction; None if it can't be quoted
    columns: Any  # the names, or None for what didn't come as a frame
    shape: Any  # of one example


def quoted_predictor(predict: Any) -> QuotedPredictor:
    """What a `Fit`'s `predict` holds. The model has the trained weights among its captured."""
    shape, columns, _, many = predict.args
    is_quoted = getattr(many, "func", None) is _on_rows
    return QuotedPredictor(many.args[0] if is_quoted else None, columns, shape)


def _predict(
    shape: Any,
    columns: Columns,
    one: Closure,
    many: Closure,
    inputs: Any,
    exact: Expression | None = None,
) -> Any:
    """`exact` is the model, if it treats some of the inputs as whole numbers."""
    is_plain = type(inputs) is np.ndarray and inputs.dtype.kind == "f"
    if is_plain and inputs.shape == shape and exact is None and not frames_in_use.get():
        return one(inputs)
    x = as_numbers("inputs", matched("inputs", inputs, shape), columns)
    has_rows = are_rows(x, shape)
    if any(map(is_traced, leaves(x))):
        x = x if exact is None else map_leaves(checked_whole, x, types_in(exact))
        return mapcar(one, x) if has_rows else one(x)
    if exact is not None:
        check_ids(exact, x if has_rows else at(x, None))
    if not has_rows:
        return one(typed(x, types_of(x, DOUBLE) if exact is None else types_in(exact)))
    if count_of(x):
        return many(x)
    return at(many(each_part(lambda part: np.zeros((1, *part.shape[1:]), part.dtype), x)), slice(0))


def _on_rows(f: Expression, work: int, rows: Any) -> Any:
    """`work` is unused, but pickles hold it."""
    return map_rows(f, *leaves(rows))
