"""From the arguments of `fit` or `training`, checked, to a run that is ready to start."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.convergence import ENDED_BADLY, divergence, is_bounded
from funcnet.checks.data import Examples, check_counts, examples, finite_rows
from funcnet.checks.losses import check_values
from funcnet.checks.options import function, real_number, whole_number
from funcnet.fitting.epochs import Run, epochs_of, prepared
from funcnet.fitting.validation import validated, validator
from funcnet.learn.objective import one_prediction
from funcnet.learn.state import Epochs, State, starting_state, trained_on
from funcnet.learn.step import Recipe
from funcnet.symbolic.expression.nodes import Array, DType
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, quote, simplified_value
from funcnet.symbolic.trees import Tree, leaves


class Course(NamedTuple):
    run: Run
    data: Examples
    held_out: Examples | None
    score: Callable[[list[Array]], Array] | None
    patience: int | None

    def blocks(self, epochs: int | None, *, every_state: bool) -> Iterator[Epochs]:
        blocks = epochs_of(self.run, epochs, every_state=every_state or bool(self.score))
        return (
            validated(self.run.start, blocks, self.score, self.patience) if self.score else blocks
        )

    def states(self, epochs: int | None) -> Iterator[State]:
        return chain.from_iterable(map(Epochs.states, self.blocks(epochs, every_state=True)))


def plan_course(
    recipe: Recipe,
    weights: Tree | State,
    inputs: Any,
    targets: Any,
    batch_size: int | None,
    seed: int,
    validation: tuple[Any, Any] | None,
    patience: int | None,
    sample_weight: Any,
) -> Course:
    _check_options(recipe, validation, patience)
    start = starting_state(weights, recipe.optimizer, whole_number("seed", seed, least=0))
    dtype = precision_of(start.weights)
    data = examples(inputs, targets, dtype, known=start.columns)
    start = trained_on(start, data)
    tables, rows = [data.inputs, data.targets], len(data.inputs)
    if sample_weight is not None:
        tables.append(importance_of(sample_weight, data.inputs))
    size = rows if batch_size is None else min(rows, whole_number("batch_size", batch_size))
    run = prepared(recipe, start, tables, size)
    held_out = None if validation is None else _held_out(validation, data, dtype)
    return Course(run, data, held_out, held_out and validator(run, held_out), patience)


def checked_prediction(course: Course) -> Expression:
    """The model as `(weights, example) -> prediction`, once the loss has accepted the data."""
    recipe, weights = course.run.recipe, course.run.start.weights
    f = quote(one_prediction(recipe.model), weights, as_floats(course.data.inputs[0]))
    for rows in filter(None, (course.data, course.held_out)):
        check_values(recipe.loss, partial(f, weights), rows.inputs, rows.targets)
    return f


def _check_options(recipe: Recipe, validation: Any, patience: int | None) -> None:
    function("model", recipe.model, "make_neuron")
    if recipe.penalty is not None:
        function("penalty", recipe.penalty, "lambda w: 0.01 * np.sum(w**2)")
    if recipe.clip is not None:
        real_number("clip", recipe.clip, strict=True)
    if patience is not None and whole_number("patience", patience) and validation is None:
        raise ValueError("patience needs held-out rows to judge by. Pass validation=(x, y) too.")


def importance_of(sample_weight: Any, inputs: Array) -> Array:
    """Sample weights with a mean of 1, so that a batch's weighted loss estimates the whole's."""
    given = finite_rows("sample_weight", sample_weight)
    check_counts(inputs, given, "sample_weight")
    if given.size != len(given) or given.min() < 0 or not given.any():
        raise ValueError(
            f"Expected sample_weight as one number for each row, none negative and not all zero, "
            f"but got shape {given.shape}, from {given.min()} to {given.max()}."
        )
    return given.reshape(-1) / given.mean(dtype=float)


def _held_out(validation: Any, data: Examples, dtype: DType) -> Examples:
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError(
            f"Expected validation=(inputs, targets), not a {type(validation).__name__}."
        )
    held_out = examples(validation[0], validation[1], dtype, "validation ", data.columns)
    if held_out.inputs.shape[1:] != data.inputs.shape[1:]:
        raise ValueError(
            f"Expected validation rows of shape {data.inputs.shape[1:]}, as in training, but got "
            f"{held_out.inputs.shape[1:]}. Give both the same columns."
        )
    return held_out


def check_ending(run: Run, state: State) -> None:
    """No loss has yet seen the last step. If the weights have grown much, one does now."""
    loss = state.loss
    before, after = (_largest(each.weights) for each in (run.start, state))
    if after > 100 * max(before, 1):
        batch = (table[: run.size] for table in run.tables)
        loss = simplified_value(run.recipe.batch_loss, state.weights, *batch)
    if not (is_bounded(loss, state.first_loss, ENDED_BADLY) and math.isfinite(loss)):
        raise divergence(f"epoch {state.epoch}", state.first_loss, loss)


def _largest(weights: Tree) -> float:
    return float(max(np.max(np.abs(leaf), initial=0) for leaf in leaves(weights)))
