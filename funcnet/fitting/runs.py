"""This prepares what `fit`, `training` and the estimators share: checked data and a quoted step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.guards import function, real_number, whole_number
from funcnet.checks.losses import check_has_targets, check_mean_over_rows, check_values
from funcnet.data.ids import check_ids
from funcnet.data.parts import (
    Dataset,
    Rows,
    Tables,
    count_of,
    dataset,
    each_part,
    matched,
    named,
    shapes_of,
)
from funcnet.data.tables import check_counts, columns_known_to, finite_rows
from funcnet.fitting import validation
from funcnet.fitting.epochs import Epochs, TrainingLoop, epochs_of
from funcnet.fitting.quoting import QuotedStep, Recipe, quoted_recipe
from funcnet.fitting.validation import Stopping, Validator, judged, validator
from funcnet.learn.convergence import ENDED_BADLY, divergence, is_bounded
from funcnet.learn.objective import is_built_in, loss_of, row_losses
from funcnet.learn.state import State, starting_state, trained_on
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.symbolic.expression.nodes import Array, DType
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import Expression, kinds_of
from funcnet.symbolic.tracing.rows import check_aligned, reading_frames
from funcnet.symbolic.trees import Tree, leaves, map_leaves

# What other trainers and libraries call these options, and what to write here.
SLIPS = {
    **dict.fromkeys(("learning_rate", "lr", "rate"), "optimizer=adam({0}), or optimizer=sgd({0})"),
    "momentum": "optimizer=sgd(momentum={})",
    "weight_decay": "optimizer=adam(weight_decay={})",
    "dropout": "compose_left(relu, dropout({})) as an activation of the model",
    "validation_data": "validation=(inputs, targets)",
    "random_state": "seed={}",
    **dict.fromkeys(("epochs", "max_steps", "max_iter", "steps"), "fit(..., epochs={})"),
    **dict.fromkeys(("verbose", "progress"), "fit(..., progress=True)"),
}

_NEVER = Stopping()


def check_options(recipe: Recipe, stopping: Stopping, validation: Any) -> None:
    function("model", recipe.model, "make_neuron")
    function("loss", recipe.loss, "mean_squared_error")
    if recipe.penalty is not None:
        function("penalty", recipe.penalty, "lambda w: 0.01 * np.sum(w**2)")
    if recipe.clip is not None:
        real_number("clip", recipe.clip, strict=True)
    if stopping.patience is not None:
        whole_number("patience", stopping.patience)
    if stopping.patience and validation is None and not stopping.score:
        raise ValueError("patience needs held-out rows to judge by. Pass validation=(x, y) too.")


def tables_of(data: Dataset, sample_weight: Any) -> Tables:
    if sample_weight is not None:
        weights = normalized_weights(sample_weight, leaves(data.inputs)[0])
        if weights.min() < weights.max():
            return Tables(data.inputs, data.targets, weights)
    return Tables(data.inputs, data.targets, None)


def normalized_weights(sample_weight: Any, inputs: Array) -> Array:
    """Sample weights with a mean of 1, so that a batch's weighted loss estimates the whole's."""
    given = finite_rows("sample_weight", sample_weight)
    check_counts(inputs, given, "sample_weight")
    if given.size != len(given) or given.min() < 0 or not given.any():
        raise ValueError(
            f"Expected sample_weight as one number for each row, none negative and not all zero, "
            f"but got shape {given.shape}, from {given.min()} to {given.max()}."
        )
    weights: Array = given.reshape(-1) / given.mean(dtype=float)
    return weights


def held_out_rows(validation: Any, data: Dataset, dtype: DType) -> Dataset:
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError(
            f"Expected validation=(inputs, targets), not a {type(validation).__name__}."
        )
    inputs, targets = map(matched, ("validation inputs", "validation targets"), validation, data)
    held_out = dataset(inputs, targets, dtype, "validation ", data.columns)
    wanted, came = (named("inputs", shapes_of(rows.inputs)) for rows in (data, held_out))
    for name in (name for name in wanted if came[name] != wanted[name]):
        raise ValueError(
            f"Expected validation rows of shape {wanted[name]}, as in training, but got "
            f"{came[name]} in {name}. Give both the same columns."
        )
    return held_out


class Run(NamedTuple):
    recipe: Recipe
    loop: TrainingLoop
    data: Dataset
    held_out: Dataset | None
    prediction: Expression  # the model, as `(weights, example) -> prediction`
    validate: Validator | None
    stopping: Stopping

    def blocks(self, epochs: int | None, *, every_state: bool) -> Iterator[Epochs]:
        if not (self.validate or self.stopping.score):
            return epochs_of(self.loop, epochs, every_state=every_state)
        blocks = epochs_of(self.loop, epochs, every_state=True)
        return judged(
            self.loop.start, blocks, self.validate, self.stopping, every_state=every_state
        )

    def check_values(self) -> None:
        """Show the loss all the targets, as plain numbers."""
        predict = partial(validation.predicted, self.prediction, self.loop.start.weights)
        for rows in filter(None, (self.data, self.held_out)):
            if rows.targets is not None:
                check_values(self.recipe.loss, predict, rows.inputs, rows.targets)

    def check_ending(self, state: State) -> None:
        """Refuse a run that diverged. If the weights have grown much, take their loss afresh."""
        loss, size = state.loss, _largest(state.weights)
        if size > 100 and size > 100 * _largest(self.loop.start.weights):
            loss = self.loop.step.loss_at(state, self.loop.tables)
        if not (is_bounded(loss, state.first_loss, ENDED_BADLY) and math.isfinite(loss)):
            raise divergence(f"epoch {state.epoch}", state.first_loss, loss)


@dataclass(frozen=True, eq=False)
class Trainer:
    """A recipe, which is traced once for each shape of weights and batch.

    Keep one between runs only if nothing that its functions captured can change.
    """

    recipe: Recipe
    quotes: dict[Any, tuple[Expression, QuotedStep]] = field(default_factory=dict, repr=False)
    weighable: set[Expression] = field(default_factory=set, repr=False)  # checked already

    def run(
        self,
        weights: Any,
        inputs: Any,
        targets: Any,
        *,
        batch_size: int | None,
        seed: int | None = None,
        shuffle: bool = True,
        sample_weight: Any = None,
        validation: tuple[Any, Any] | None = None,
        validation_weight: Any = None,
        stopping: Stopping = _NEVER,
        copy: bool = False,
    ) -> Run:
        """Check the arguments, which are those of `fit`, and get ready to train.

        It reads the user's arrays in place, unless it is to `copy` them.
        """
        recipe = self.recipe
        check_options(recipe, stopping, validation)
        check_has_targets(targets, recipe.loss is not mean_squared_error)
        seed = seed if seed is None else whole_number("seed", seed, least=0)
        start = starting_state(weights, recipe.optimizer, seed)
        dtype = precision_of(start.weights)
        data = dataset(inputs, targets, dtype, known=columns_known_to(weights))
        held_out = None if validation is None else held_out_rows(validation, data, dtype)
        if copy:
            data, held_out = _copied(data), held_out and _copied(held_out)
        if sample_weight is not None:
            given = named("inputs", inputs) | named("targets", targets)
            check_aligned(given | {"sample_weight": sample_weight})
        tables, rows = tables_of(data, sample_weight), count_of(data.inputs)
        size = rows if batch_size is None else min(rows, whole_number("batch_size", batch_size))
        with reading_frames(data.columns[0]):
            prediction, step = self._quoted(start, tables, size)
        self._check_rows(prediction, start, tables, "inputs")
        validate = None
        if held_out:
            others = tables_of(held_out, validation_weight)
            self._check_rows(prediction, start, others, "validation inputs")
            validate = validator(prediction, recipe.loss, others, predictions=bool(stopping.score))
        loop = TrainingLoop(step, trained_on(start, data), leaves(tables), size, shuffle)
        return Run(recipe, loop, data, held_out, prediction, validate, stopping)

    def _quoted(self, start: State, tables: Tables, size: int) -> tuple[Expression, QuotedStep]:
        kinds = size, kinds_of((start.weights, start.memory, map_leaves(itemgetter(0), tables)))
        if kinds not in self.quotes:
            self.quotes[kinds] = quoted_recipe(self.recipe, start, tables, size)
        return self.quotes[kinds]

    def _check_rows(self, prediction: Expression, start: State, tables: Tables, name: str) -> None:
        inputs, targets, sample_weight = tables
        check_ids(prediction, inputs, name)
        if sample_weight is not None and targets is not None and prediction not in self.weighable:
            predict = partial(validation.predicted, prediction, start.weights)
            check_weighable(self.recipe.loss, predict, inputs, targets)
            self.weighable.add(prediction)


def check_weighable(loss: Loss, predict: Callable[[Any], Any], x: Rows, y: Rows) -> None:
    """Refuse sample weights for a loss that isn't a mean over rows."""

    def losses(predicted: Any, expected: Rows) -> tuple[Any, Any]:
        return loss_of(loss, predicted, expected), np.mean(row_losses(loss, predicted, expected))

    if not is_built_in(loss):
        check_mean_over_rows(losses, predict, x, y)


def _copied(data: Dataset) -> Dataset:
    return Dataset(each_part(np.copy, data.inputs), each_part(np.copy, data.targets), data.columns)


def _largest(weights: Tree) -> float:
    return float(max(np.abs(leaf).max(initial=0) for leaf in leaves(weights)))
