"""`fit` and `training`: backpropagation on any closure, compiled to one native loop."""

from array import array
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from funcnet.checks.options import whole_number
from funcnet.fitting.epochs import Epochs
from funcnet.fitting.progress import progress_bar
from funcnet.fitting.runs import Run, Trainer
from funcnet.fitting.stopping import Stopping
from funcnet.learn.optimizers import Optimizer, adam
from funcnet.learn.results import Fit, own_copy, predictor
from funcnet.learn.state import State
from funcnet.learn.step import Recipe
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Tree

_ADAM = adam()


def fit(
    model: Model,
    weights: Tree | State | Fit,
    inputs: Any,
    targets: Any,
    *,
    epochs: int,
    loss: Loss = mean_squared_error,
    optimizer: Optimizer = _ADAM,
    batch_size: int | None = 32,
    seed: int = 0,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    sample_weight: Any = None,
    penalty: Callable[[Any], Array | float] | None = None,
    clip: float | None = None,
    progress: bool | None = None,
) -> Fit:
    """Train for `epochs` passes over the rows, from starting weights or from a `State`.

    >>> import funcnet as fn
    >>> result = fit(fn.make_neuron, [0.98, -0.08, 0.27, 0.01], *fn.rectangles(1000), epochs=200)
    >>> [round(weight, 3) for weight in result.weights]
    [0.25, 0.25, 0.25, 0.25]
    """
    epochs = whole_number("epochs", epochs)
    run = Trainer(Recipe(model, loss, optimizer, penalty, clip)).run(
        weights,
        inputs,
        targets,
        batch_size=batch_size,
        seed=seed,
        sample_weight=sample_weight,
        validation=validation,
        stopping=Stopping(patience),
    )
    run.check_values()
    return _finished(run, epochs, progress)


def _finished(run: Run, epochs: int, progress: bool | None) -> Fit:
    losses, held_out = array("d"), array("d")
    with progress_bar(epochs, progress) as advance:
        for block in run.blocks(epochs, every_state=False):
            losses.frombytes(block.losses.tobytes())
            held_out.extend(-verdict.score for verdict in block.verdicts or ())
            advance(len(block.losses), block.losses[-1])
    state = block.last_state()
    run.check_ending(state)
    best = state.best_weights if run.stopping.patience else state.weights
    return Fit(
        weights=own_copy(best),
        predict=predictor(run.recipe.model, best, run.data, run.prediction),
        losses=np.asarray(losses),
        steps=state.step,
        validation_losses=np.asarray(held_out) if run.validate else None,
        state=state,
    )


def training(
    model: Model,
    weights: Tree | State | Fit,
    inputs: Any,
    targets: Any,
    *,
    loss: Loss = mean_squared_error,
    optimizer: Optimizer = _ADAM,
    batch_size: int | None = 32,
    seed: int = 0,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    sample_weight: Any = None,
    penalty: Callable[[Any], Array | float] | None = None,
    clip: float | None = None,
) -> Iterator[State]:
    """The lazy stream behind `fit`: one `State` for each epoch, without end but for `patience`.

    >>> import funcnet as fn
    >>> from toolz import take, take_nth
    >>> states = training(fn.make_neuron, [0.0] * 4, *fn.rectangles(100))
    >>> [state.epoch for state in take(3, take_nth(10, states))]
    [1, 11, 21]
    """
    run = Trainer(Recipe(model, loss, optimizer, penalty, clip)).run(
        weights,
        inputs,
        targets,
        batch_size=batch_size,
        seed=seed,
        sample_weight=sample_weight,
        validation=validation,
        stopping=Stopping(patience),
    )
    run.check_values()
    return chain.from_iterable(map(Epochs.states, run.blocks(None, every_state=True)))
