"""Where training stands after an epoch: all that is needed to go on from there."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.learning import optimizer_record
from funcnet.data.models import same_kind
from funcnet.data.parts import Dataset, Names
from funcnet.data.tables import checked_weights
from funcnet.learn.optimizers import Optimizer
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.trees import Tree, leaves, map_leaves


@stored_by_fields
@dataclass(frozen=True, eq=False, repr=False)
class State:
    """One item of `training`. `fit` and `training` take it in place of weights, and go on.

    `weights`, `memory`: the weights after this epoch, and the optimizer's memory for each array.
    `epoch`, `step`: how many of each have been taken.
    `loss`: the mean over the epoch's batches.
    `validation_loss`: the loss on the validation rows, if there are any.
    `best_weights`, `best_loss`, `best_epoch`: of the epoch with the least validation loss so far.
    `seed`, `first_loss`: for going on, the seed of the shuffles, and the loss at the start.
    `checksum`, `columns`: what identifies the data, and the names of its columns.

    >>> import funcnet as fn
    >>> state = next(fn.training(fn.make_neuron, [0.0] * 4, *fn.rectangles(64)))
    >>> state
    State(epoch=1, step=2, loss=0.3034)
    """

    weights: Any  # in the containers that the starting weights had
    memory: list[Tree]  # the optimizer's, for each array of weights in turn
    epoch: int = 0
    step: int = 0
    loss: float = math.nan  # the mean over the epoch's batches, each taken before its step
    seed: int = 0
    first_loss: float = math.nan  # what divergence is judged by
    checksum: int = 0  # of the data that that loss was on
    columns: Names = (None, None)
    validation_loss: float | None = None
    best_weights: Any = None
    best_loss: float | None = None
    best_epoch: int = 0

    def __repr__(self) -> str:
        text = f"epoch={self.epoch}, step={self.step}, loss={self.loss:.4g}"
        if self.validation_loss is not None:
            text += f", validation_loss={self.validation_loss:.4g}, best_epoch={self.best_epoch}"
        return f"State({text})"


def changed(state: State, **values: Any) -> State:
    """`dataclasses.replace`, which would take longer than a small epoch does."""
    new = object.__new__(State)
    vars(new).update(vars(state), **values)
    return new


def starting_state(given: Any, optimizer: Optimizer, seed: int | None) -> State:
    """A state of arrays, all of one type, that shares no memory with what was given."""
    optimizer_record("optimizer", optimizer)
    weights = checked_weights(given)
    dtype = precision_of(weights)

    def arrays(tree: Tree) -> Any:
        return map_leaves(lambda leaf: np.array(as_floats(leaf, dtype)), tree)

    memory = [optimizer.init(weight.copy()) for weight in leaves(weights)]
    if not isinstance(given, State):
        return State(weights, arrays(memory), seed=seed or 0)
    kept = arrays(same_kind(memory, given.memory, "this optimizer's memory in the State", _AFRESH))
    return changed(given, weights=weights, memory=kept, seed=given.seed if seed is None else seed)


def trained_on(state: State, data: Dataset) -> State:
    """On other data, a loss may rightly be far larger, so divergence is judged afresh."""
    sample = [rows[:: 1 + len(rows) // 16].astype(float).tobytes() for rows in leaves(data[:2])]
    checksum = zlib.crc32(b"".join(sample))
    first_loss = state.first_loss if checksum == state.checksum else math.nan
    columns = data.columns if all(map(_can_be_saved, data.columns)) else state.columns
    return changed(state, first_loss=first_loss, checksum=checksum, columns=columns)


def _can_be_saved(columns: Any) -> bool:
    inner = columns.values() if isinstance(columns, dict) else ()
    return all(type(name) in (str, int) for name in columns or ()) and all(
        map(_can_be_saved, inner)
    )


_AFRESH = "Go on with the optimizer that made the State, or start afresh from state.weights."
