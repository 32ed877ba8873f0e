"""What a trainer returns, and the `predict` in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from funcnet.data.ids import (
    check_ids,
    checked_whole,
    quoted_model,
    takes_whole_numbers,
    types_in,
    unquoted_types,
)
from funcnet.data.models import closure_of
from funcnet.data.parts import (
    Columns,
    Dataset,
    Names,
    are_rows,
    as_numbers,
    at,
    matched,
    shapes_of,
    typed,
)
from funcnet.learn.state import State
from funcnet.native.compiled import fastest, usual_calls
from funcnet.native.run.rows import map_rows
from funcnet.nets.neurons import Closure, Model
from funcnet.pickles import stored_by_fields
from funcnet.released import migrate, migrated_predict
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.tracing.rows import frames_in_use
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import Tree, leaves, map_leaves

_MOST_SHOWN = 8  # weights


@stored_by_fields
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
        inputs = getattr(self.predict, "columns", None)
        return inputs, self.state.columns[1] if self.state else self.target_columns

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Only older pickles come this way."""
        vars(self).update(fields, predict=migrated_predict(fields["predict"]))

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


def own_copy(weights: Tree) -> Tree:
    return map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, weights)


def predictor(
    model: Model, weights: Tree, data: Dataset, quoted: Expression | None = None
) -> "Predictor":
    """Return a `predict` that no later change to the weights or the model's arrays can reach."""
    shape, columns = shapes_of(data.inputs), data.columns[0]
    try:
        f = (quoted or quoted_model(model, weights, data.inputs)).given(weights)
    except TraceError:
        closure = closure_of(model, own_copy(weights))
        return Predictor(closure, shape, columns, precision_of(weights))
    return Predictor(f, shape, columns)


@stored_by_fields
@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A `Fit`'s `predict`. For inputs that are a dict, `shape` and `columns` are dicts too."""

    model: Closure  # of one example. It is an `Expression`, unless the model can't be quoted.
    shape: Any  # of one example
    columns: Columns
    dtype: DType = DOUBLE  # of the floats that a model which isn't quoted is given

    @cached_property
    def _quick(self) -> Closure:
        f = self.model
        return fastest(f, usual_calls(f.outputs)) if isinstance(f, Expression) else f

    @cached_property
    def _takes_floats(self) -> bool:
        return isinstance(self.model, Expression) and not takes_whole_numbers(self.model)

    def __call__(self, inputs: Any) -> Any:
        is_plain = type(inputs) is np.ndarray and inputs.dtype.kind == "f" and self._takes_floats
        if is_plain and inputs.shape == self.shape and not frames_in_use.get():
            return self._quick(inputs)
        f, x = self.model, as_numbers("inputs", matched("inputs", inputs, self.shape), self.columns)
        has_rows = are_rows(x, self.shape)
        if not isinstance(f, Expression):
            x = at(typed(x, unquoted_types(x, self.dtype)), ())
            return mapcar(f, x) if has_rows else f(x)
        if any(map(is_traced, leaves(x))):
            x = map_leaves(checked_whole, x, types_in(f))
            return mapcar(f, x) if has_rows else f(x)
        if not self._takes_floats:
            check_ids(f, x if has_rows else at(x, None))
        return map_rows(f, *leaves(x)) if has_rows else self._quick(typed(x, types_in(f)))


migrate(__name__)
