"""The training step as an expression, with a name for each of its variables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from funcnet.checks.ids import quoted_model
from funcnet.checks.models import check_learns
from funcnet.fitting.recipe import Recipe
from funcnet.learn.state import State
from funcnet.learn.step import StepState
from funcnet.native.scan import Scan
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import (
    INT,
    Array,
    DType,
    Node,
    Nodes,
    Shape,
)
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.trees import Tree, leaves


class Carried(NamedTuple):
    """The parts of a step's state that change, and that a `State` keeps."""

    weights: Tree
    memory: list[Tree]
    steps: Array


class QuotedStep(NamedTuple):
    loss: Node
    updates: tuple[tuple[Node, Node], ...]  # each carried variable, and its next value
    seed: Node
    batch: Nodes  # a variable for each table
    captured: dict[Node, Array]

    def outputs(self) -> Nodes:
        return self.loss, *(new for _, new in self.updates)

    def values(self, state: State) -> dict[Node, Array]:
        """Of all the leaves but the batch."""
        carried = zip((old for old, _ in self.updates), leaves(carried_by(state)), strict=True)
        return self.captured | dict(carried) | {self.seed: np.array(state.seed % 2**53, INT)}

    def loss_at(self, state: State, tables: Sequence[Array]) -> float:
        """The loss of the first rows."""
        pairs = zip(self.batch, tables, strict=True)
        batch = {x: table[: x.shape[0]].astype(x.dtype) for x, table in pairs}
        return float(evaluate((self.loss,), self.values(state) | batch)[0])

    def scan(self, start: State, tables: Sequence[Array]) -> Scan:
        """The loop from `start` on. A batch of all the rows needs no gathering."""
        values = self.values(start)
        rows = dict(zip(self.batch, tables, strict=True))
        if self.batch[0].shape[0] < len(tables[0]):
            return Scan((self.loss,), self.updates, rows, values)
        whole = {x: table.astype(x.dtype) for x, table in rows.items()}
        return Scan((self.loss,), self.updates, {}, values | whole)


def carried_by(state: State) -> Carried:
    return Carried(state.weights, state.memory, np.array(state.step, INT))


def blank(shape: Shape, dtype: DType) -> Array:
    """An example of which only the shape and the type matter. NaN passes every check on values."""
    return np.broadcast_to(np.array(np.nan if dtype.kind == "f" else 0, dtype), shape)


def quoted_recipe(
    recipe: Recipe, state: State, example: Array, shapes: Sequence[Shape]
) -> tuple[Expression, QuotedStep]:
    """The model as `(weights, example) -> prediction`, and the step on batches of these shapes.

    One trace of the model serves both, unless it draws random numbers, which only the step has.
    """
    prediction = quoted_model(recipe.model, state.weights, example)
    if not prediction.draws:
        recipe = replace(recipe, model=partial(partial, prediction))
    *weights, row = prediction.variables
    check_learns(prediction.outputs, tuple(weights))
    batch = [blank(shapes[0], row.dtype), *(blank(x, weights[0].dtype) for x in shapes[1:])]
    step = _quoted_step(recipe, state, batch)
    check_learns((step.loss,), tuple(old for old, _ in step.updates))
    return prediction, step


def _quoted_step(recipe: Recipe, state: State, batch: Sequence[Array]) -> QuotedStep:
    def step(carried: Carried, seed: Array, batch: Sequence[Array]) -> tuple[Array, Carried]:
        # The batch is closed over, since a step would narrow ids that have to stay in float64.
        take_step = recipe.stepper(lambda weights: recipe.batch_loss(weights, *map(np.copy, batch)))
        new = take_step(StepState(carried.weights, np.nan, carried.memory, carried.steps, seed))
        return new.loss, Carried(new.weights, new.memory, new.steps)

    examples = carried_by(state), np.array(0, INT), batch
    expression = record(step, examples, precision_of(state.weights), blind=True)
    variables = iter(expression.variables)
    carried, (seed,), rows = ([next(variables) for _ in leaves(each)] for each in examples)
    loss, *moved = expression.outputs
    updates = tuple(zip(carried, moved, strict=True))
    return QuotedStep(loss, updates, seed, tuple(rows), expression.captured)
