"""Optimizers: how one array of weights moves, given its gradient. They are plain NumPy."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from funcnet.checks.guards import Formula, guard, guard_keywords, positive, real_number
from funcnet.pickles import stored_by_fields, stored_call
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.tracing.trace import current
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import Tree

Schedule: TypeAlias = Callable[[Array], Array | float]
Memory: TypeAlias = dict[str, Array]
Rate: TypeAlias = float | Schedule


@stored_by_fields
class Optimizer(NamedTuple):
    """`init(weight) -> memory`, and `update(weight, gradient, memory, step) -> (weight, memory)`.

    Both work on one array of weights at a time. `memory` is an array, or any nest of them, that
    keeps its shapes. `step` counts from 1.

    >>> by_sign = Optimizer(lambda w: (), lambda w, g, memory, step: (w - np.sign(g), memory))
    >>> print(by_sign.update(5.0, 0.01, (), 1)[0])
    4.0
    """

    init: Callable[[Array], Tree]
    update: Callable[[Array, Array, Any, Array], tuple[Array, Tree]]


class BuiltIn(Optimizer):
    """What `sgd` and `adam` return. It pickles as that call, unless a part has been replaced."""

    call: tuple[str, Rate, dict[str, float]] | None = None

    def __reduce__(self) -> Any:
        if self.call is None:
            return stored_call("Optimizer", *self)
        name, learning_rate, options = self.call
        return stored_call(name, learning_rate, **options)


def _built_in(maker: Formula) -> Formula:
    @wraps(maker)
    def make(learning_rate: Rate, **options: float) -> Optimizer:
        optimizer = BuiltIn(*maker(learning_rate, **options))
        optimizer.call = maker.__name__, learning_rate, options
        return optimizer

    return cast(Formula, make)


def _rate(name: str, value: Rate) -> Rate:
    return value if callable(value) else real_number(name, value)


_share = partial(real_number, below=1)
_known_options = guard_keywords({"lr": "learning_rate={}", "rate": "learning_rate={}"})


@with_short_traceback
@_known_options
@guard(learning_rate=_rate, momentum=_share)
@_built_in
def sgd(learning_rate: Rate = 0.1, *, momentum: float = 0.0) -> Optimizer:
    """Step against the gradient; with `momentum`, against a fading sum of past gradients.

    `learning_rate`: a number, or a function from the step's number to one.
    `momentum`: the share of that sum that each step keeps, from 0 to below 1.

    >>> sgd(0.5).update(3.0, 2.0, {}, 1)
    (2.0, {})
    """
    rate = _schedule(learning_rate)

    def update(weight: Array, gradient: Array, memory: Memory, step: Array) -> tuple[Array, Memory]:
        if not momentum:
            return weight - rate(step) * gradient, memory
        velocity = momentum * memory["velocity"] + gradient
        return weight - rate(step) * velocity, {"velocity": velocity}

    return Optimizer(lambda w: {"velocity": np.zeros_like(w)} if momentum else {}, update)


@with_short_traceback
@_known_options
@guard(learning_rate=_rate, beta1=_share, beta2=_share, epsilon=positive, weight_decay=real_number)
@_built_in
def adam(
    learning_rate: Rate = 0.001,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.0,
) -> Optimizer:
    """Step by the gradient's running mean over its running size.

    `learning_rate`: a number, or a function from the step's number to one.
    `beta1`, `beta2`: the shares of the running mean and the running square that each step keeps.
    `epsilon`: added to the size, so that nothing is divided by 0.
    `weight_decay`: as in AdamW, each step shrinks the weights by this times the learning rate.

    >>> optimizer = adam(0.5)
    >>> print(optimizer.update(3.0, 100.0, optimizer.init(3.0), 1)[0].round(6))
    2.5
    """
    rate = _schedule(learning_rate)

    def update(weight: Array, gradient: Array, memory: Memory, step: Array) -> tuple[Array, Memory]:
        gradient = squarable(gradient)
        mean = beta1 * memory["mean"] + (1 - beta1) * gradient
        square = beta2 * memory["square"] + (1 - beta2) * gradient * gradient
        # Both start at 0, and so too small. The corrections go on single numbers, not on arrays.
        root = (1 - beta2**step) ** 0.5
        size = rate(step) * root / (1 - beta1**step)
        if weight_decay:
            weight = weight * (1 - rate(step) * weight_decay)
        weight = weight - size * mean / (np.sqrt(square) + epsilon * root)
        return weight, {"mean": mean, "square": square}

    return Optimizer(lambda w: {"mean": np.zeros_like(w), "square": np.zeros_like(w)}, update)


def _schedule(learning_rate: Rate) -> Schedule:
    if callable(learning_rate):
        return learning_rate
    if is_traced(learning_rate):
        return lambda step: as_floats(learning_rate, current().precision)
    return lambda step: learning_rate


def squarable(gradient: Array) -> Array:
    """A square that overflowed would stop its weight for good. Infinity stays, to be noticed.

    Adam's step doesn't depend on the slopes' scale, so a huge one is scaled down. That takes half
    the instructions of clipping it.
    """
    shrink = 2.0 ** -(np.finfo(precision_of(gradient)).maxexp // 2 + 1)
    return np.where(abs(gradient) > 1 / (4 * shrink), shrink * gradient, gradient)
