"""Two trainers that need only the objective's values: one guesses, one follows secants."""

from functools import partial
from typing import Any

from toolz import pipe

from funcnet.checks.data import examples
from funcnet.learn.descent import gradient_descent
from funcnet.learn.objective import objective
from funcnet.learn.quick import descend_from, search_from
from funcnet.learn.results import Fit, as_fit
from funcnet.learn.slopes import Function
from funcnet.nets.losses import Loss, mean_squared_error
from funcnet.nets.neurons import Model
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
    result: Fit = pipe(
        objective(model, inputs, targets, loss),
        partial(search_from, weights, threshold, max_tries, bounds, seed),
        partial(as_fit, model, examples(inputs, targets)),
    )
    return result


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
    descend = partial(gradient_descent, learning_rate=learning_rate, tolerance=tolerance)
    result: Fit = pipe(
        objective(model, inputs, targets, loss),
        partial(descend_from, weights, descend, max_steps, dx, gradient),
        partial(as_fit, model, examples(inputs, targets)),
    )
    return result
