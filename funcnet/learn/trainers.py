"""Two trainers that need only the objective's values: one guesses, one follows secants.

Each is a pipe, from the objective of all the weights in one vector to a `Fit`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from toolz import compose_left, pipe

from funcnet.checks.guards import Function, guard
from funcnet.checks.learning import DESCENDING, SEARCHING, flat_slopes, low_and_high, trainable
from funcnet.data.parts import dataset
from funcnet.data.tables import checked_weights
from funcnet.learn.blocks import History, in_blocks, sped_up
from funcnet.learn.descent import gradient_descent
from funcnet.learn.objective import objective
from funcnet.learn.results import Fit, predictor
from funcnet.learn.search import random_search
from funcnet.learn.slopes import approx_gradient
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_number, flatten
from funcnet.symbolic.trees import Tree


@guard(trainable, bounds=low_and_high, **SEARCHING)
def randomised_train(
    model: Model,
    weights: Tree | Fit,
    inputs: Any,
    targets: Any,
    *,
    loss: Loss = mean_squared_error,
    threshold: float = 5e-5,
    max_tries: int = 50_000_000,
    bounds: tuple[float, float] = (0, 1),
    seed: int = 0,
) -> Fit:
    """`random_search` for weights with which the `model` takes `inputs` to `targets`.

    The first guess is `weights`, which may be an earlier `Fit`. The others are drawn from `seed`,
    each number uniformly within `bounds`, until `loss` is within `threshold`. After `max_tries`,
    the best guess so far comes back with a `ConvergenceWarning`.

    >>> import funcnet as fn
    >>> result = randomised_train(fn.make_neuron, [0.0], [[1], [2]], [0.5, 1])
    >>> round(result.weights[0], 1)
    0.5
    """
    start, rebuild = flatten(checked_weights(weights))
    search = partial(
        in_blocks(random_search),
        start=start,
        sample=lambda rng, count: rng.uniform(*bounds, (count, len(start))),
        threshold=threshold,
        max_tries=max_tries,
        seed=seed,
    )
    result: Fit = pipe(
        compose_left(rebuild, objective(model, inputs, targets, loss)),
        search,
        partial(to_fit, model, inputs, targets, rebuild),
    )
    return result


@guard(trainable, **DESCENDING)
def gradient_train(
    model: Model,
    weights: Tree | Fit,
    inputs: Any,
    targets: Any,
    *,
    loss: Loss = mean_squared_error,
    learning_rate: float = 0.1,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
    dx: float | None = None,
    gradient: Function | None = None,
) -> Fit:
    """`gradient_descent` to weights with which the `model` takes `inputs` to `targets`.

    It descends `loss` from `weights`, which may be an earlier `Fit`. Each step is `learning_rate`
    times the gradient, until that is no longer than `tolerance`. The gradient comes from secants
    with the step `dx`, unless you give a function `gradient` from weights to their slopes.
    After `max_steps`, the best weights so far come back with a `ConvergenceWarning`.

    >>> import funcnet as fn
    >>> result = gradient_train(fn.make_neuron, [0.98, -0.08, 0.27, 0.01], *fn.rectangles(1000))
    >>> [round(weight, 4) for weight in result.weights]
    [0.25, 0.25, 0.25, 0.25]
    """
    start, rebuild = flatten(checked_weights(weights))

    def descend(f: Function) -> History:
        def slope(v: Array) -> Array:
            if gradient is None:
                return approx_gradient(f, v, dx)
            return flat_slopes(rebuild(v), gradient(rebuild(v)))

        def logged(v: Array) -> Any:
            losses.append(as_number(f(v)))
            return losses[-1]

        losses: list[float] = []
        limits: dict[str, Any] = {"tolerance": tolerance, "max_steps": max_steps}
        best = gradient_descent(
            logged, start, learning_rate=learning_rate, gradient=slope, **limits
        )
        return History(best, losses, len(losses) - 1)

    result: Fit = pipe(
        compose_left(rebuild, objective(model, inputs, targets, loss)),
        partial(sped_up, example=start, calls=2 * len(start) * max_steps),
        descend,
        partial(to_fit, model, inputs, targets, rebuild),
    )
    return result


def to_fit(
    model: Model, inputs: Any, targets: Any, rebuild: Callable[[Array], Tree], history: History
) -> Fit:
    weights, data = rebuild(history.best), dataset(inputs, targets)
    predict, losses = predictor(model, weights, data), np.array(history.losses)
    return Fit(weights, predict, losses, history.steps, target_columns=data.columns[1])
