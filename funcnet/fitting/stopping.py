"""Early stopping: each epoch's score, the best weights so far, and when to give up."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from funcnet.fitting.states import Epochs, Verdict
from funcnet.fitting.validation import Validator
from funcnet.learn.state import State
from funcnet.symbolic.trees import leaves


class Stopping(NamedTuple):
    """Stop once `patience` epochs in a row have beaten the best by no more than `tol`.

    `score(training loss, predictions for the validation rows or None)` is higher for a better
    epoch. Without it, the score is minus the validation loss.

    A `State` holds the best so far, with minus its score as `best_loss`, and counts patience from
    `best_epoch`. To forget the best, go on from a state whose `best_weights` are None.
    """

    patience: int | None = None
    tol: float = 0.0
    score: Callable[[float, Any], float] | None = None


def judged(
    start: State,
    blocks: Iterable[Epochs],
    validate: Validator | None,
    stopping: Stopping,
    *,
    every_state: bool,
) -> Iterator[Epochs]:
    """The epochs until patience runs out, with a verdict on each, or on the last of each block.

    With a score, each has a verdict, but only those have the best weights.
    """
    best, least = start.best_weights, _least_loss(start, validate, stopping)
    best_epoch = last_gain = start.epoch if best is None else start.best_epoch
    patience, tol, score = stopping.patience or math.inf, stopping.tol, stopping.score
    for block in blocks:
        verdicts, held_out = list[Verdict](), list[float]()
        first = block.last - len(block.losses) + 1
        weights_after = block.weights_after()
        measured = validate(block.weights()) if validate else repeat((math.nan, None))
        for epoch, training_loss, (validation_loss, predicted) in zip(
            count(first), block.losses.tolist(), measured
        ):
            held_out.append(validation_loss)
            loss = -score(training_loss, predicted) if score else validation_loss
            if loss < least or math.isnan(least):
                last_gain = last_gain if loss >= least - tol else epoch
                best, least, best_epoch = None, loss, epoch
            over = epoch - last_gain >= patience
            is_shown = every_state or over or epoch == block.last
            if is_shown and best is None:
                best = weights_after(best_epoch)
            if is_shown or score:
                reported = validation_loss if validate else None
                verdicts.append(Verdict(reported, best, least, best_epoch, -loss, over))
            if over:
                yield block.up_to(epoch)._replace(verdicts=verdicts, validation_losses=held_out)
                return
        yield block._replace(verdicts=verdicts, validation_losses=held_out)


def _least_loss(start: State, validate: Validator | None, stopping: Stopping) -> float:
    """A validation loss is taken afresh, in case these are other rows than the best won on."""
    if start.best_weights is None or start.best_loss is None:
        return math.nan  # which any loss replaces
    if stopping.score or not validate:
        return start.best_loss
    ((loss, _),) = validate([np.asarray(leaf)[None] for leaf in leaves(start.best_weights)])
    return loss
