"""The training step as an expression, with a name for each of its variables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from funcnet.checks.ids import quoted_model, simplified
from funcnet.checks.models import check_learns
from funcnet.learn.state import State
from funcnet.learn.step import Carried, Recipe
from funcnet.native.scan import Scan
from funcnet.symbolic.expression.elementwise import MIXERS, where
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import (
    INT,
    Array,
    DType,
    Node,
    Nodes,
    Shape,
    apply,
    cast,
    literal,
    rewrite,
    walk,
)
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.trees import leaves


class QuotedStep(NamedTuple):
    loss: Node
    updates: tuple[tuple[Node, Node], ...]  # each carried variable, and its next value
    key: Node  # of dropout's masks
    batch: Nodes  # a variable for each table
    captured: dict[Node, Array]

    def outputs(self) -> Nodes:
        return self.loss, *(new for _, new in self.updates)

    def values(self, state: State) -> dict[Node, Array]:
        """Of all the leaves but the batch."""
        carried = zip((old for old, _ in self.updates), leaves(carried_by(state)), strict=True)
        key = np.random.SeedSequence(state.seed).generate_state(1, np.uint64).view(INT)[0]
        return self.captured | dict(carried) | {self.key: key}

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

    One trace of the model serves both. But a mask is numbered by its place in the step's trace, so
    a model with dropout is traced there too.
    """
    prediction = quoted_model(recipe.model, state.weights, example, training=True)
    if any(node.op == "kept" for node in walk(prediction.outputs)):
        outputs = rewrite(prediction.outputs, _without_mask)
        prediction = simplified(replace(prediction, outputs=outputs))
    else:
        recipe = replace(recipe, model=partial(partial, prediction))
    *weights, row = prediction.variables
    check_learns(prediction.outputs, tuple(weights))
    batch = [blank(shapes[0], row.dtype), *(blank(x, weights[0].dtype) for x in shapes[1:])]
    step = _quoted_step(recipe, state, batch)
    check_learns((step.loss,), tuple(old for old, _ in step.updates))
    return prediction, step


def _quoted_step(recipe: Recipe, state: State, batch: Sequence[Array]) -> QuotedStep:
    def step(carried: Carried, key: Array, batch: Sequence[Array]) -> tuple[Array, Carried]:
        return recipe.step(carried, *batch)

    examples = carried_by(state), np.array(0, INT), batch
    expression = record(step, examples, precision_of(state.weights), training=True, blind=True)
    variables = iter(expression.variables)
    carried, (key,), rows = ([next(variables) for _ in leaves(each)] for each in examples)
    *_, steps = carried
    loss, *moved = rewrite(expression.outputs, lambda node: _with_mask(node, steps, key))
    updates = tuple((old, cast(new, old.dtype)) for old, new in zip(carried, moved, strict=True))
    return QuotedStep(loss, updates, key, tuple(rows), expression.captured)


def _without_mask(node: Node) -> Node:
    return literal(1, node.dtype) if node.op == "kept" else node


def _with_mask(node: Node, steps: Node, key: Node) -> Node:
    """Dropout's mask depends only on the seed, the step and the place, so a run can be resumed."""
    if node.op != "kept":
        return node
    rate, site = node.params
    stream = key + (steps * 65_537 + site) * (MIXERS[0] << 31 | MIXERS[1])
    keep = apply("noise", arange(node.shape), stream) >= round(rate * 2**24)
    return where(keep, literal(1 / (1 - rate), node.dtype), 0)
