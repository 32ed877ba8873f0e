"""One training step, in plain NumPy: the loss, its gradient, and the optimizer's move."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from toolz import identity

from funcnet.checks.guards import function, guard
from funcnet.checks.learning import checked_update, optimizer_record, seed_value, starting_weights
from funcnet.learn.optimizers import Optimizer, adam
from funcnet.learn.stepping import training_step
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import value_and_gradient
from funcnet.symbolic.numbers import as_floats, precision_of, tree_map
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, structure_of


@stored_by_fields
class StepState(NamedTuple):
    """What each step hands to the next."""

    weights: Any
    loss: Any  # before the latest step; NaN at the start
    memory: list[Any]  # the optimizer's, for each array of weights in turn
    steps: Any  # taken so far
    seed: Any


Stepper: TypeAlias = Callable[..., StepState]

_ADAM = adam()
_OBJECTIVE = partial(function, example="lambda weights, x, y: ..., which gives one number")


@guard(f=_OBJECTIVE, weights=starting_weights, optimizer=optimizer_record, seed=seed_value)
def make_step(
    f: Callable[..., Any], weights: Tree, optimizer: Optimizer = _ADAM, *, seed: int = 0
) -> tuple[Stepper, StepState]:
    """`(step, start)`. The pure `step(state, *args)` takes one step down `f(weights, *args)`.

    A state has the `weights`, and the `loss` before its latest step. `seed` is for `dropout` and
    `noise`, which act in `f`. Arithmetic is float32 if all the weights are, as in `fit`.

    `optimizer` is `adam(rate)`, `sgd(rate)`, or an `Optimizer` of your own.

    >>> import funcnet as fn
    >>> step, start = make_step(lambda w, target: (w - target) ** 2, 0.0, fn.sgd(0.25))
    >>> step(start, 8).weights, fn.fold(step, start, [8, 8, 8]).weights
    (4.0, 7.0)
    """
    floats = partial(as_floats, dtype=precision_of(weights))
    memory = [tree_map(floats, optimizer.init(weight)) for weight in leaves(weights)]
    return stepper(f, optimizer), StepState(weights, floats(np.nan), memory, 0, seed)


@closure_maker()
def stepper(f: Callable[..., Any], optimizer: Optimizer, adjust: Any = identity) -> Stepper:
    """The step of `make_step` and of `fit`, which may `adjust` the slopes."""

    def step(state: StepState, *args: Any) -> StepState:
        loss, gradient = value_and_gradient(f)(state.weights, *args)
        steps = state.steps + 1
        each = zip(leaves(state.weights), adjust(leaves(gradient)), state.memory, strict=True)
        arrays, memory = zip(*(checked_update(optimizer, *x, steps) for x in each), strict=True)
        weights = assemble_tree(structure_of(state.weights), arrays)
        return StepState(weights, loss, list(memory), steps, state.seed)

    return partial(training_step, step)


def clipped(limit: float, slopes: list[Array]) -> list[Array]:
    """The slopes, shortened together to a length of at most `limit`."""
    # Measured in the greatest slope, no square overflows.
    unit = 1 / reduce(np.maximum, (np.max(abs(slope)) for slope in slopes if slope.size), 1)
    length = np.sqrt(sum(np.sum(np.square(unit * slope)) for slope in slopes))
    return [slope * np.minimum(1, unit * limit / length) for slope in slopes]
