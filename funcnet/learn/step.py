"""One training step, written in plain NumPy and quoted whole: loss, gradient and optimizer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from funcnet.checks.losses import paired
from funcnet.learn.objective import closure_of, error_of
from funcnet.learn.optimizers import Optimizer
from funcnet.learn.state import State, carried_by, same_kind
from funcnet.nets.losses import Loss
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.elementwise import MIXERS, where
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import INT, Array, Node, apply, literal, rewrite
from funcnet.symbolic.gradient import value_and_gradient
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.tracing.tracer import times
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, structure_of


@dataclass(frozen=True)
class Recipe:
    model: Model
    loss: Loss
    optimizer: Optimizer
    penalty: Callable[[Tree], Array] | None
    clip: float | None
    shuffle: bool = True
    quotes: dict[Any, Expression] | None = None  # steps by shape, if no function here can change

    def batch_loss(self, weights: Tree, x: Array, y: Array, importance: Array = None) -> Array:
        if importance is None:
            value = error_of(self.model, self.loss, weights, x, y)
        else:
            predicted = all_rows(closure_of(self.model, weights), x)
            each = all_rows(lambda p, t: paired(self.loss, p[None], t[None]), predicted, y)
            value = np.mean(times(importance, each))
        return value + self.penalty(weights) if self.penalty else value

    def step(self, carried: Tree, key: Array, *batch: Array) -> Tree:
        weights, memory, count = carried
        value, slopes = value_and_gradient(self.batch_loss)(weights, *batch)
        slopes, count = clipped(leaves(slopes), self.clip), count + 1
        moved = [self.move(*x, count) for x in zip(leaves(weights), slopes, memory, strict=True)]
        new_weights, new_memory = zip(*moved, strict=True)
        return value, (assemble_tree(structure_of(weights), new_weights), list(new_memory), count)

    def move(self, weight: Array, slope: Array, memory: Tree, count: Array) -> Tree:
        moved = self.optimizer.update(weight, slope, memory, count.copy())
        advice = "Return the new weight, and memory in the form that init gave."
        return same_kind((weight, memory), moved, "(weight, memory) from update", advice)


def clipped(slopes: list[Array], limit: float | None) -> list[Array]:
    if limit is None:
        return slopes
    length = np.sqrt(sum(np.sum(np.square(slope)) for slope in slopes))
    return [slope * np.minimum(1, limit / length) for slope in slopes]


def quoted_step(recipe: Recipe, state: State, tables: list[Array], rows: int) -> Expression:
    """The step as `(carried, key, *batch) -> (loss, carried)`, for batches of `rows`."""
    dtype = precision_of(state.weights)
    batch = [np.broadcast_to(dtype.type(np.nan), (rows, *table.shape[1:])) for table in tables]
    examples = (carried_by(state), np.array(0, INT), *batch)
    kept = {} if recipe.quotes is None else recipe.quotes
    if (shapes := (dtype, *map(np.shape, leaves(examples)))) in kept:
        return kept[shapes]
    expression = record(recipe.step, examples, dtype, training=True, blind=True)
    count, key = expression.variables[-len(batch) - 2 : -len(batch)]
    outputs = rewrite(expression.outputs, lambda node: _with_mask(node, count, key))
    return kept.setdefault(shapes, replace(expression, outputs=outputs))


def _with_mask(node: Node, count: Node, key: Node) -> Node:
    """Dropout's mask depends only on the seed, the step and the place, so a run can be resumed."""
    if node.op != "kept":
        return node
    rate, site = node.params
    stream = key + (count * 65_537 + site) * (MIXERS[0] << 31 | MIXERS[1])
    keep = apply("noise", arange(node.shape), stream) >= round(rate * 2**24)
    return where(keep, literal(1 / (1 - rate), node.dtype), 0)
