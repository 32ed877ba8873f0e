"""Where training stands after an epoch: all that is needed to go on from there."""

import math
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from funcnet.checks.data import Examples, Names, checked_weights
from funcnet.checks.models import same_kind
from funcnet.learn.optimizers import Optimizer
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.trees import Tree, leaves, map_leaves


@dataclass(frozen=True, eq=False)
class State:
    """One item of `training`. `fit` and `training` take it in place of weights, and go on.

    >>> import funcnet as fn
    >>> state = next(fn.training(fn.make_neuron, [0.0] * 4, *fn.rectangles(64)))
    >>> state.epoch, state.step
    (1, 2)
    """

    weights: Tree = field(repr=False)
    memory: list[Tree] = field(repr=False)  # the optimizer's, for each array of weights in turn
    epoch: int = 0
    step: int = 0
    loss: float = math.nan  # the mean over the epoch's batches, each taken before its step
    seed: int = 0
    first_loss: float = field(default=math.nan, repr=False)  # what divergence is judged by
    checksum: int = field(default=0, repr=False)  # of the data that that loss was on
    columns: Names = field(default=(None, None), repr=False)
    validation_loss: float | None = None
    best_weights: Tree = field(default=None, repr=False)
    best_loss: float | None = None
    best_epoch: int = 0


def starting_state(given: Tree | State, optimizer: Optimizer, seed: int) -> State:
    """A state of arrays, all of one type, that shares no memory with what was given."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"Expected an Optimizer, such as adam() or sgd(0.1), not {optimizer!r}.")
    weights = checked_weights(given)
    dtype = precision_of(weights)

    def arrays(tree: Tree) -> Tree:
        return map_leaves(lambda leaf: np.array(as_floats(leaf, dtype)), tree)

    memory = arrays([optimizer.init(weight.copy()) for weight in leaves(weights)])
    if not isinstance(given, State):
        return State(weights, memory, seed=seed)
    kept = arrays(same_kind(memory, given.memory, "this optimizer's memory in the State", _AFRESH))
    return replace(given, weights=weights, memory=kept, seed=seed or given.seed)


def trained_on(state: State, data: Examples) -> State:
    """On other data, a loss may rightly be far larger, so divergence is judged afresh."""
    sample = [rows[:: 1 + len(rows) // 16].astype(float).tobytes() for rows in data[:2]]
    checksum = zlib.crc32(b"".join(sample))
    first_loss = state.first_loss if checksum == state.checksum else math.nan
    plain = all(type(name) in (str, int) for names in data.columns for name in names or ())
    columns = data.columns if plain else state.columns  # no others could be saved
    return replace(state, first_loss=first_loss, checksum=checksum, columns=columns)


_AFRESH = "Go on with the optimizer that made the State, or start afresh from state.weights."
