"""The guards round the two trainers, and the losses that a trainer reports."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.checks.data import checked_weights, columns_known_to, weights_of
from funcnet.checks.descent import Logged, check_descent, flat_slopes
from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.ids import quoted_model, weights_in
from funcnet.checks.models import check_learns
from funcnet.checks.options import real_number
from funcnet.checks.parts import Dataset, dataset, in_known_order
from funcnet.checks.search import check_search
from funcnet.checks.shapes import check_model
from funcnet.native.objectives import History
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.tracing.frames import reading_frames
from funcnet.symbolic.trees import Tree


def guard_trainer(check_options: Callable[..., None]) -> Callable[[Formula], Formula]:
    """Checks the options and the model."""

    def guard(formula: Formula) -> Formula:
        @with_short_traceback
        @guarding(formula)
        def guarded(
            model: Function, weights: Any, inputs: Any, targets: Any, **options: Any
        ) -> Any:
            check_options(**(formula.__kwdefaults__ or {}) | options)
            check_model(model, weights_of(weights))
            inputs, targets = in_known_order(inputs, targets, columns_known_to(weights))
            data = dataset(inputs, targets)
            with reading_frames(data.columns[0]):
                _check_uses_weights(model, checked_weights(weights, DOUBLE), data)
                return formula(model, weights, inputs, targets, **options)

        return guarded

    return guard


def _check_uses_weights(model: Function, weights: Tree, data: Dataset) -> None:
    """A model with no slope passes: guesses and wide secants can train it."""
    try:
        quoted = quoted_model(model, weights, data.inputs)
    except TraceError:
        return
    check_learns(quoted.outputs, weights_in(quoted), by_slopes=False)


def search_options(
    threshold: float, max_tries: int, seed: int, bounds: tuple[float, float], **_: Any
) -> None:
    check_search(threshold, max_tries, seed)
    if np.shape(bounds) != (2,):
        raise ValueError(f"Expected bounds as (low, high), not {bounds!r}.")
    low = real_number("the lower of the bounds", bounds[0], least=-math.inf)
    real_number("the upper of the bounds", bounds[1], least=low, strict=True)


def descent_options(
    learning_rate: float, gradient: Function | None, tolerance: float, max_steps: int, **_: Any
) -> None:
    check_descent(learning_rate, gradient, tolerance, max_steps)


def with_history(descend: Callable[..., Array]) -> Callable[..., History]:
    """`gradient_descent`, which also gives the loss at each point that it visited."""

    def descend_and_log(f: Function, **options: Any) -> History:
        best = descend(log := Logged(f), **options)
        return History(best, log.values, len(log.values) - 1)

    return descend_and_log


def on_vectors(gradient: Function | None, rebuild: Callable[[Array], Tree]) -> Function | None:
    """A user's gradient of the weights, if any, as the gradient of all their numbers in a row."""
    if gradient is None:
        return None
    return lambda v: flat_slopes(rebuild(v), gradient(rebuild(v)))
