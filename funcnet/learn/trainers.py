"""Two trainers that need only the objective's values: one guesses, one follows secants."""

from functools import partial
from typing import Any

import numpy as np
from toolz import compose_left, do, pipe, pluck

from funcnet.learn.descent import gradient_descent
from funcnet.learn.examples import checked_weights, examples
from funcnet.learn.objective import objective
from funcnet.learn.quick import quick, record_draws
from funcnet.learn.results import Fit, predictor
from funcnet.learn.search import checked_generator, first_within
from funcnet.learn.slopes import Function, approx_gradient
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.trees import Tree


def randomised_train(
    model: Model,
    weights: Tree,
    inputs: Any,
    targets: Any,
    *,
    loss: Loss = mean_squared_error,
    threshold: float = 5e-5,
    max_tries: int = 50_000_000,
    bounds: tuple[float, float] = (0, 1),
    seed: int = 0,
) -> Fit:
    """Try `weights`, then uniform draws within `bounds`, until the loss is within `threshold`.

    >>> import funcnet as fn
    >>> result = randomised_train(fn.make_neuron, [0.0], [[1], [2]], [0.5, 1])
    >>> round(result.weights[0], 1)
    0.5
    """
    data, (start, unravel) = examples(inputs, targets), ravel(checked_weights(weights))
    rng, records = checked_generator(threshold, max_tries, seed), list[Any]()
    best = pipe(
        objective(model, data.inputs, data.targets, loss),
        partial(compose_left, unravel),
        partial(record_draws, start, rng, bounds, int(max_tries)),
        partial(map, partial(do, records.append)),
        partial(pluck, [0, 1]),
        partial(first_within, threshold),
        unravel,
    )
    losses, _, numbers = zip(*records, strict=True)
    tries = numbers[-1] if losses[-1] <= threshold else int(max_tries)
    return Fit(best, predictor(model, best, data), np.array(losses), tries)


def gradient_train(
    model: Model,
    weights: Tree,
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
    """`gradient_descent` on the model's loss, from `weights`.

    >>> import funcnet as fn
    >>> result = gradient_train(fn.make_neuron, [0.98, -0.08, 0.27, 0.01], *fn.rectangles(1000))
    >>> [round(weight, 4) for weight in result.weights]
    [0.25, 0.25, 0.25, 0.25]
    """
    data, (start, unravel) = examples(inputs, targets), ravel(checked_weights(weights))
    error = pipe(
        objective(model, data.inputs, data.targets, loss),
        partial(compose_left, unravel),
        partial(quick, start, max_steps),
    )
    losses: list[float] = []

    def recorded(v: Any) -> Any:
        losses.append(error(v))
        return losses[-1]

    def slope(v: Any) -> Any:
        return ravel(gradient(unravel(v)))[0] if gradient else approx_gradient(error, v, dx)

    options: dict[str, Any] = {"learning_rate": learning_rate, "tolerance": tolerance}
    best = unravel(
        gradient_descent(recorded, start, max_steps=max_steps, gradient=slope, **options)
    )
    return Fit(best, predictor(model, best, data), np.array(losses), len(losses) - 1)
