"""The two ways that learning goes wrong: it blows up, or it runs out."""

import math
from typing import Any

import numpy as np

from funcnet.symbolic.errors import warn_user
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_number
from funcnet.symbolic.tracing.tracer import is_traced

BLOWN_UP = 1e8  # a loss this many times the first has diverged, at any time
ENDED_BADLY = 1e4  # and so has one that ends this many times the first


class DivergenceError(ArithmeticError):
    """The loss grew without bound, or stopped being a number.

    >>> import funcnet as fn
    >>> fn.gradient_descent(lambda w: w * w, 1.0, learning_rate=10)
    Traceback (most recent call last):
    funcnet.learn.convergence.DivergenceError: The loss diverged at step 4: from 1 to 1.7e+10...
    """

    @staticmethod
    def check(step: int, first: float, loss: float) -> None:
        """Raise one if the `loss` at this `step` has blown up, judging by the `first`."""
        first, loss = as_number(first), as_number(loss)
        if not is_traced([first, loss]) and not (is_bounded(loss, first) and loss < math.inf):
            raise divergence(f"step {step}", first, loss)


class ConvergenceWarning(UserWarning):
    """A search or a descent ran out before it reached its goal, and gave its best point.

    >>> import warnings, funcnet as fn
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     best = fn.gradient_descent(lambda w: w * w, 1.0, max_steps=3)
    >>> caught[0].category.__name__
    'ConvergenceWarning'
    """

    def warn(self) -> None:
        """Issue it, at the innermost line that the user wrote."""
        warn_user(f"{self} The best point so far is returned.", ConvergenceWarning)


def ran_out(point: Any, value: float, why: str) -> Any:
    """Return the best `point` that was found, with a warning that says `why` it isn't good."""
    if value == np.inf:
        raise ValueError("Expected a finite value of f, but it gave none.")
    ConvergenceWarning(why).warn()
    return point


def is_bounded(loss: Array | float, first: float, factor: float = BLOWN_UP) -> Array | bool:
    return (loss <= factor * max(abs(first), 1)) & (loss > -float("inf"))


def divergence(when: str, first: float, loss: float) -> DivergenceError:
    if not abs(first) < float("inf"):
        return DivergenceError(
            f"Expected a finite loss at the starting weights, but got {first}. Look for a log or "
            "a division of 0, or a root of a negative. For one output, use sigmoid, not softmax."
        )
    return DivergenceError(
        f"The loss diverged at {when}: from {first:.3g} to {loss:.3g}. Try a smaller learning "
        "rate, such as a tenth of this one, and scale the inputs to about 1."
    )
