"""`fit` and `training` run backpropagation on any closure, compiled to one native loop."""

import sys
import time
from array import array
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from funcnet.checks.guards import guard_keywords, whole_number
from funcnet.fitting.epochs import Epochs
from funcnet.fitting.quoting import Recipe
from funcnet.fitting.runs import SLIPS, Run, Trainer
from funcnet.fitting.validation import Stopping
from funcnet.learn.optimizers import Optimizer, adam
from funcnet.learn.results import Fit, own_copy, predictor
from funcnet.learn.state import State
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.errors import scoped, with_short_traceback
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Tree

_ADAM = adam()

_LONG = 1.0  # seconds before a bar that nobody asked for appears


@with_short_traceback
@guard_keywords(SLIPS)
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
    seed: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    sample_weight: Any = None,
    penalty: Callable[[Any], Array | float] | None = None,
    clip: float | None = None,
    progress: bool | None = None,
) -> Fit:
    """Train for `epochs` passes over the rows, and give a `Fit`.

    `model`: a function from weights to a closure, which takes one example.
    `weights`: nested tuples, lists and dicts; a `Fit`, for its weights; or a `State`, to go on.
    `inputs`, `targets`: lists, arrays or frames, with one row for each example; or dicts of those.
        With `targets=None`, the closure's output is its example's loss.
    `loss`: `(predicted, expected) -> number`, on a batch of rows.
    `optimizer`: `adam(rate)`, `sgd(rate)`, or an `Optimizer` of your own.
    `batch_size`: the rows in each step. None takes them all.
    `seed`: for shuffles, dropout and noise. If it is left out, it is 0, or that of a `State`.
    `validation`: `(inputs, targets)`, whose loss is taken after each epoch.
    `patience`: stop after so many epochs with no new best on `validation`, and keep the best.
    `sample_weight`: how much each row counts. The loss must then be a mean over rows.
    `penalty`: `weights -> number`, added to the loss while training.
    `clip`: the greatest length of the whole gradient. A longer one is scaled down.
    `progress`: whether to show a bar. None shows one after a second, in a terminal or notebook.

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
            held_out.extend(block.validation_losses)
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


@with_short_traceback
@guard_keywords(SLIPS)
def training(
    model: Model,
    weights: Tree | State | Fit,
    inputs: Any,
    targets: Any,
    *,
    loss: Loss = mean_squared_error,
    optimizer: Optimizer = _ADAM,
    batch_size: int | None = 32,
    seed: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    sample_weight: Any = None,
    penalty: Callable[[Any], Array | float] | None = None,
    clip: float | None = None,
) -> Iterator[State]:
    """The lazy stream behind `fit`: one `State` for each epoch, without end but for `patience`.

    The arguments are those of `fit`, which explains them. There is no `epochs` or `progress`: take
    as many states as you want. The data is copied, so changing it later has no effect.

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
        copy=True,
    )
    run.check_values()
    return chain.from_iterable(map(Epochs.states, run.blocks(None, every_state=True)))


@scoped
def progress_bar(epochs: int, wanted: bool | None) -> Iterator[Callable[[int, float], None]]:
    """Yield `advance(epochs, loss)`. The bar is drawn, and tqdm imported, only when it is due."""
    if wanted not in (None, True, False):
        raise ValueError(f"Expected progress to be True, False or None, not {wanted!r}.")
    watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    due = 0.0 if wanted else time.monotonic() + _LONG if watched and wanted is None else None
    bar: Any = None
    done = 0

    def advance(more: int, loss: float) -> None:
        nonlocal bar, done, due
        done += more
        if due is not None and (time.monotonic() >= due or (bar is not None and done == epochs)):
            from tqdm.auto import tqdm

            bar = tqdm(total=epochs, initial=done, unit="epoch") if bar is None else bar
            bar.n, due = done, time.monotonic() + 0.1
            bar.set_postfix(loss=f"{loss:.4g}")

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
