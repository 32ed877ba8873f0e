"""The loss on held-out rows after each epoch, and the best weights so far."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count

import numpy as np

from funcnet.checks.data import Examples
from funcnet.fitting.epochs import Run
from funcnet.learn.objective import error_of
from funcnet.learn.state import Epochs, State
from funcnet.native.choice import work_of
from funcnet.native.compiled import Native
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.quote import quoted
from funcnet.symbolic.trees import assemble_tree, leaves, structure_of, unstack

_MOST_NUMBERS, _MOST_ROWS = 1 << 20, 1 << 14  # that the loss sees at once
_BRIEF = 1 << 20  # multiply-adds: for less than this, 16 epochs are scored in one call


def validator(run: Run, held_out: Examples) -> Callable[[list[Array]], Array]:
    """A closure from stacked weights to the validation loss of each."""
    (x, y, _), recipe, weights = held_out, run.recipe, run.start.weights
    structure = structure_of(weights)
    size = min(len(x), _MOST_ROWS, max(1, _MOST_NUMBERS // x[0].size))
    together = 16 if work_of(run.scan.outputs) / run.size * len(x) < _BRIEF else 1

    def losses(stacks: list[Array], x: Array, y: Array) -> Array:
        def one(*arrays: Array) -> Array:
            return error_of(recipe.model, recipe.loss, assemble_tree(structure, arrays), x, y)

        return all_rows(one, *stacks)

    @cache
    def scorer(rows: int) -> Native:
        stacks = [np.repeat(leaf[None], together, axis=0) for leaf in leaves(weights)]
        return Native(quoted(losses, (stacks, x[:rows], y[:rows]), blind=True))

    def score(stacks: list[Array]) -> Array:
        epochs = len(stacks[0])
        if spare := -epochs % together:
            stacks = [np.concatenate([x, np.repeat(x[-1:], spare, axis=0)]) for x in stacks]
        total = np.zeros(epochs + spare)
        for at in range(0, epochs, together):
            group = [stack[at : at + together] for stack in stacks]
            for start in range(0, len(x), size):
                part = x[start : start + size], y[start : start + size]
                total[at : at + together] += scorer(len(part[0]))(group, *part) * len(part[0])
        return total[:epochs] / len(x)

    scorer(size)
    return score


def validated(
    start: State,
    blocks: Iterable[Epochs],
    score: Callable[[list[Array]], Array],
    patience: int | None,
) -> Iterator[Epochs]:
    """The epochs with their validation losses, until `patience` of them pass with no new best."""
    best, least, when = start.best_weights, math.inf, start.epoch
    if best is not None:  # scored afresh, in case these are other rows than it won on
        least, when = score([np.asarray(x)[None] for x in leaves(best)]).item(), start.best_epoch
    for block in blocks:
        judged, first = [], block.last - len(block.losses) + 1
        trees, losses = (
            unstack(structure_of(start.weights), block.weights()),
            score(block.weights()),
        )
        for epoch, weights, loss in zip(count(first), trees, losses.tolist()):
            if loss < least or best is None or math.isnan(least):
                best, least, when = weights, loss, epoch
            judged.append((loss, best, least, when))
            if patience is not None and epoch - when >= patience:
                tapes = [tape[: len(judged)] for tape in block.tapes]
                yield Epochs(block.start, epoch, block.losses[: len(judged)], tapes, judged)
                return
        yield block._replace(judged=judged)
