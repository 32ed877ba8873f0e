"""`fit` and `training`: backpropagation on any closure, compiled to one native loop."""

from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from funcnet.checks.options import whole_number
from funcnet.fitting.arguments import check_ending, checked_prediction, plan_course
from funcnet.fitting.progress import progress_bar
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
    weights: Tree | State,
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
    penalty: Callable[[Tree], Array] | None = None,
    clip: float | None = None,
    progress: bool | None = None,
) -> Fit:
    """Train for `epochs` passes over the rows, from starting weights or from a `State`.

    >>> import funcnet as fn
    >>> result = fit(fn.make_neuron, [0.98, -0.08, 0.27, 0.01], *fn.rectangles(1000), epochs=200)
    >>> [round(weight, 3) for weight in result.weights]
    [0.25, 0.25, 0.25, 0.25]
    """
    epochs, recipe = whole_number("epochs", epochs), Recipe(model, loss, optimizer, penalty, clip)
    options = batch_size, seed, validation, patience, sample_weight
    course = plan_course(recipe, weights, inputs, targets, *options)
    prediction = checked_prediction(course)
    losses, held_out = array("d"), array("d")
    with progress_bar(epochs, progress) as advance:
        for block in course.blocks(epochs, every_state=False):
            losses.frombytes(block.losses.tobytes())
            held_out.extend(fields[0] for fields in block.judged)
            advance(len(block.losses), block.losses[-1])
    state = block.last_state()
    check_ending(course.run, state)
    best = state.best_weights if patience is not None else state.weights
    curve, others = np.asarray(losses), np.asarray(held_out) if course.score else None
    return Fit(
        own_copy(best),
        predictor(model, best, course.data, prediction),
        curve,
        state.step,
        others,
        state,
    )


def training(
    model: Model,
    weights: Tree | State,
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
    penalty: Callable[[Tree], Array] | None = None,
    clip: float | None = None,
) -> Iterator[State]:
    """The lazy stream behind `fit`: one `State` for each epoch, without end but for `patience`.

    >>> import funcnet as fn
    >>> from toolz import take, take_nth
    >>> states = training(fn.make_neuron, [0.0] * 4, *fn.rectangles(100))
    >>> [state.epoch for state in take(3, take_nth(10, states))]
    [1, 11, 21]
    """
    recipe = Recipe(model, loss, optimizer, penalty, clip)
    options = batch_size, seed, validation, patience, sample_weight
    course = plan_course(recipe, weights, inputs, targets, *options)
    checked_prediction(course)
    return course.states(None)
