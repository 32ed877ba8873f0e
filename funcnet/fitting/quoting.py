"""This traces the training step, once for each combination of model, loss and optimizer."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.targets import as_vector
from funcnet.data.ids import quoted_model, types_in, weights_in
from funcnet.data.models import check_learns
from funcnet.data.parts import Rows, Tables, at, count_of, each_part, types_of
from funcnet.learn.objective import error_of, is_built_in
from funcnet.learn.optimizers import BuiltIn, Optimizer
from funcnet.learn.state import State
from funcnet.learn.step import Stepper, StepState, clipped, stepper
from funcnet.native.run.steps import StepLoop
from funcnet.nets.losses import Loss
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import INT, Array, DType, Node, Nodes, Pairs
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import UNKNOWN, Expression, kinds_of, record, reused
from funcnet.symbolic.tracing.trace import blank
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves


@dataclass(frozen=True)
class Recipe:
    model: Model
    loss: Loss
    optimizer: Optimizer
    penalty: Callable[[Any], Array | float] | None = None
    clip: float | None = None

    def batch_loss(
        self, weights: Tree, x: Rows, y: "Rows | None", sample_weight: Array | None = None
    ) -> Array:
        value = error_of(self.model, self.loss, weights, x, y, sample_weight=sample_weight)
        return value + self.penalty(weights) if self.penalty else value

    def stepper(self, f: Callable[..., Any]) -> Stepper:
        if self.clip is None:
            return stepper(f, self.optimizer)
        return stepper(f, self.optimizer, partial(clipped, self.clip))


def function_key(f: Callable[..., Any], examples: tuple[Any, ...], dtype: DType) -> Hashable:
    """Return a cache key for what `f` computes from such arguments, or `UNKNOWN` if it draws."""
    try:
        quoted = record(f, examples, dtype, abstract=True)
    except Exception:  # it will fail where it is used too, and be explained there
        return UNKNOWN
    return UNKNOWN if quoted.draws else quoted.key()


def loss_key(loss: Loss, examples: Callable[[], tuple[Any, Any]], dtype: DType) -> Hashable:
    return loss if is_built_in(loss) else function_key(loss, examples(), dtype)


class Trained(NamedTuple):
    """The parts of a step's state that change, and that a `State` keeps."""

    weights: Tree
    memory: list[Tree]
    steps: Array


class QuotedStep(NamedTuple):
    loss: Node
    updates: Pairs  # each carried variable, and its next value
    seed: Node
    batch: Nodes  # a variable for each table
    captured: dict[Node, Array]

    def outputs(self) -> Nodes:
        return self.loss, *(new for _, new in self.updates)

    def values(self, state: State) -> dict[Node, Array]:
        """Return the values of all the leaves but the batch."""
        carried = zip((old for old, _ in self.updates), leaves(carried_by(state)), strict=True)
        return self.captured | dict(carried) | {self.seed: np.array(state.seed % 2**53, INT)}

    def loss_at(self, state: State, tables: Sequence[Array]) -> float:
        """The loss of the first rows."""
        pairs = zip(self.batch, tables, strict=True)
        batch = {x: table[: x.shape[0]].astype(x.dtype) for x, table in pairs}
        return float(evaluate((self.loss,), self.values(state) | batch)[0])

    def step_loop(self, start: State, tables: Sequence[Array]) -> StepLoop:
        """The loop from `start` on. A batch of all the rows needs no gathering."""
        values = self.values(start)
        rows = dict(zip(self.batch, tables, strict=True))
        if self.batch[0].shape[0] < len(tables[0]):
            return StepLoop((self.loss,), self.updates, rows, values)
        whole = {x: table.astype(x.dtype) for x, table in rows.items()}
        return StepLoop((self.loss,), self.updates, {}, values | whole)


def carried_by(state: State) -> Trained:
    return Trained(state.weights, state.memory, np.array(state.step, INT))


def blank_batch(prediction: Expression, tables: Tables, size: int) -> Any:
    """`Tables` of `size` rows, in the types in which the model and the loss get them."""
    dtype = prediction.variables[0].dtype
    types = types_in(prediction), *(types_of(rows, dtype) for rows in tables[1:])
    return map_leaves(lambda rows, kind: blank((size, *rows.shape[1:]), kind), tables, types)


def key_of_loss(loss: Loss, prediction: Expression, batch: Tables) -> Hashable:
    """Return the loss's cache key, traced on the batch, or on one row if rows have weights."""

    def examples() -> tuple[Any, Any]:
        rows = 1 if batch.sample_weight is not None else count_of(batch.inputs)
        kinds = [x.dtype if x.dtype.kind == "f" else dtype for x in prediction.outputs]
        heads = map(blank, ((rows, *x.shape) for x in prediction.outputs), kinds)
        given = assemble_tree(prediction.result, heads), at(batch.targets, slice(rows))
        return each_part(as_vector, given[0]), each_part(as_vector, given[1])

    dtype = prediction.variables[0].dtype
    return loss_key(loss, examples, dtype)


def quoted_recipe(
    recipe: Recipe, state: State, tables: Tables, size: int
) -> tuple[Expression, QuotedStep]:
    """The model as `(weights, example) -> prediction`, and the step on batches of `size` rows.

    One trace of the model serves both, unless it draws random numbers, which only the step has.
    """
    prediction = quoted_model(recipe.model, state.weights, tables.inputs)
    if not prediction.draws:
        recipe = replace(recipe, model=partial(partial, prediction))
    check_learns(prediction.outputs, weights_in(prediction))
    batch, dtype = blank_batch(prediction, tables, size), prediction.variables[0].dtype
    step = reused(
        partial(_quoted_step, recipe, state, batch),
        UNKNOWN if prediction.draws else prediction.key(),
        key_of_loss(recipe.loss, prediction, batch),
        recipe.penalty and function_key(recipe.penalty, (state.weights,), dtype),
        _optimizer_key(recipe.optimizer, state, dtype),
        repr(recipe.clip),
        kinds_of((state.memory, batch)),
    )
    check_learns((step.loss,), tuple(old for old, _ in step.updates))
    return prediction, step


def _optimizer_key(optimizer: Optimizer, state: State, dtype: DType) -> Hashable:
    def on_all(arrays: list[Array], slopes: list[Array], memory: list[Tree], step: Array) -> Any:
        return [optimizer.update(*each, step) for each in zip(arrays, slopes, memory, strict=True)]

    if isinstance(optimizer, BuiltIn) and optimizer.call and not callable(optimizer.call[1]):
        return repr(optimizer.call)
    arrays = leaves(state.weights)
    return function_key(on_all, (arrays, arrays, state.memory, np.array(1, INT)), dtype)


def _quoted_step(recipe: Recipe, state: State, batch: Tables) -> QuotedStep:
    def step(carried: Trained, seed: Array, batch: Tables) -> tuple[Array, Trained]:
        # The batch is closed over, since a step would narrow ids that have to stay in float64.
        take_step = recipe.stepper(
            lambda weights: recipe.batch_loss(weights, *(each_part(np.copy, x) for x in batch))
        )
        new = take_step(StepState(carried.weights, np.nan, carried.memory, carried.steps, seed))
        return new.loss, Trained(new.weights, new.memory, new.steps)

    examples = carried_by(state), np.array(0, INT), batch
    expression = record(step, examples, precision_of(state.weights), abstract=True)
    variables = iter(expression.variables)
    carried, (seed,), rows = ([next(variables) for _ in leaves(each)] for each in examples)
    loss, *moved = expression.outputs
    updates = tuple(zip(carried, moved, strict=True))
    return QuotedStep(loss, updates, seed, tuple(rows), expression.captured)
