"""The training step as an expression, with a name for each of its variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
)
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import record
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


def quoted_step(recipe: Recipe, state: State, batch: Sequence[Array]) -> QuotedStep:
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


def _with_mask(node: Node, steps: Node, key: Node) -> Node:
    """Dropout's mask depends only on the seed, the step and the place, so a run can be resumed."""
    if node.op != "kept":
        return node
    rate, site = node.params
    stream = key + (steps * 65_537 + site) * (MIXERS[0] << 31 | MIXERS[1])
    keep = apply("noise", arange(node.shape), stream) >= round(rate * 2**24)
    return where(keep, literal(1 / (1 - rate), node.dtype), 0)
