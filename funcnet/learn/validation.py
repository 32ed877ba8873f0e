"""The loss on held-out rows after each epoch, and the best weights so far."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from funcnet.learn.epochs import Epochs, Run
from funcnet.learn.examples import Examples
from funcnet.learn.objective import error_of
from funcnet.learn.state import State
from funcnet.learn.step import check_targets
from funcnet.native.compiled import Native
from funcnet.native.scan import work_of
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.nodes import Array
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import quote
from funcnet.symbolic.trees import assemble_tree, leaves, structure_of

_MOST_NUMBERS, _MOST_ROWS = 1 << 20, 1 << 14  # that the loss sees at once
_BRIEF = 1 << 20  # multiply-adds: for less than this, 16 epochs are scored in one call


def validator(run: Run, held_out: Examples) -> Callable[[list[Array]], Array]:
    """A closure from stacked weights to the validation loss of each."""
    (x, y, _), recipe, weights = held_out, run.recipe, run.start.weights
    structure, dtype = structure_of(weights), precision_of(weights)
    size = min(len(x), _MOST_ROWS, max(1, _MOST_NUMBERS // x[0].size))
    together = 16 if work_of(run.scan.outputs) / run.size * len(x) < _BRIEF else 1

    def losses(stacks: list[Array], x: Array, y: Array) -> Array:
        def one(*arrays: Array) -> Array:
            return error_of(recipe.model, recipe.loss, assemble_tree(structure, arrays), x, y)

        return all_rows(one, *stacks)

    @cache
    def scorer(rows: int) -> Native:
        stacks = [np.repeat(leaf[None], together, axis=0) for leaf in leaves(weights)]
        return Native(quote(losses, stacks, x[:rows].astype(dtype), y[:rows].astype(dtype)))

    def score(stacks: list[Array]) -> Array:
        count = len(stacks[0])
        total = np.zeros(count + -count % together)
        for at in range(0, count, together):
            group = [stack[np.minimum(range(at, at + together), count - 1)] for stack in stacks]
            for start in range(0, len(x), size):
                part = x[start : start + size], y[start : start + size]
                total[at : at + together] += scorer(len(part[0]))(group, *part) * len(part[0])
        return total[:count] / len(x)

    scorer(size)
    check_targets(recipe, weights, x, y)
    return score


def validated(
    start: State,
    blocks: Iterable[Epochs],
    score: Callable[[list[Array]], Array],
    patience: int | None,
) -> Iterator[State]:
    """The states with their validation losses, until `patience` epochs pass with no new best."""
    best, least, when = start.best_weights, math.inf, start.epoch
    if best is not None:  # scored afresh, in case these are other rows than it won on
        least, when = score([np.asarray(x)[None] for x in leaves(best)]).item(), start.best_epoch
    for block in blocks:
        for now, loss in zip(block.states, score(block.weights).tolist(), strict=True):
            if loss < least or best is None or math.isnan(least):
                best, least, when = now.weights, loss, now.epoch
            own = now.weights, now.memory, now.epoch, now.step, now.loss, now.seed, now.first_loss
            yield State(*own, loss, best, least, when)
            if patience is not None and now.epoch - when >= patience:
                return
